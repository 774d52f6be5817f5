#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <meshax/runtime/mesh.hpp>

namespace meshax {

/// Calls on a mesh that are repeated with the same arrays and shapes: maps, and collectives of fixed size. GPUs capture
/// them once and replay them as CUDA graphs. CPU devices make the calls anew at each launch. Copies share the graph.
class graph {
 public:
  /// Captures `calls()`, which leaves its results in arrays with `into`. No device does any of the work yet. The graph
  /// keeps `calls`, and the memory that they allocate; the arrays that they use must outlive it. Collective.
  template <device_mesh Mesh, std::invocable Calls>
  graph(const Mesh& on, Calls calls) {
    static_assert(std::is_void_v<std::invoke_result_t<Calls&>>,
                  "meshax: a graph returns nothing; write its results to arrays with into()");
    const auto kept = std::make_shared<Calls>(std::move(calls));
    if constexpr (Mesh::platform_type::on_host) {
      launch_ = [on, kept] { (*kept)(); };
    } else {
      const auto recorded = std::make_shared<const typename Mesh::platform_type::recording>(
          detail::access::state(on).devices, [&] { (*kept)(); });
      launch_ = [kept, recorded] { recorded->launch(); };
    }
  }

  /// Does the work, on what the arrays hold by then. Collective, in stream order.
  MESHAX_INLINE void launch() const;

 private:
  std::function<void()> launch_;
};

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/graph.ipp>
#endif

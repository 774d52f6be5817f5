#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/cpu.hpp>

#ifdef __CUDACC__
#include <meshax/gpu.hpp>
#endif

namespace meshax {

/// A `State<cpu::platform>` or a `State<gpu::platform>`, so that a class which is not a template can keep a mesh with
/// its arrays and rings. `visit` reaches the value. Only that and the constructor need State's definition, and the
/// layout is the same in every file, so the class's header needs neither the definition nor nvcc.
template <template <class> class State>
class any_platform {
 public:
  /// Builds `State<Platform>(devices, arguments...)`, which need not be movable.
  template <platform Platform, class... Arguments>
  explicit any_platform(const device_set<Platform>& devices, Arguments&&... arguments)
      : state_{{new State<Platform>(devices, std::forward<Arguments>(arguments)...), destroy<Platform>},
               !Platform::on_host} {}

 private:
  friend detail::access;

  template <class Platform>
  static void destroy(void* value) {
    delete static_cast<State<Platform>*>(value);
  }

  struct erased {
    std::unique_ptr<void, void (*)(void*)> value;
    bool on_gpus;
  };

  erased state_;
};

namespace detail {

/// A function that serves both kinds of device is called for each, in one expression.
template <class F, class OnCpu, class OnGpu>
constexpr bool check_one_result() {
  constexpr bool same =
      std::is_same_v<std::decay_t<std::invoke_result_t<F&, OnCpu&>>, std::decay_t<std::invoke_result_t<F&, OnGpu&>>>;
  static_assert(same,
                "meshax: the function returns one type for CPUs and another for GPUs; return host data, or keep "
                "meshes and arrays in an any_platform");
  return same;
}

}  // namespace detail

// The two builds differ, so a program with both kinds of file must not share one definition between them.
#ifdef __CUDACC__
inline namespace with_cuda {
#else
inline namespace without_cuda {
#endif

/// Returns `f(devices)`, with GPUs if this file is compiled as CUDA and there are some, and with CPU devices otherwise.
/// A `count` of zero means every GPU, or one CPU device a core. More devices than GPUs share them. Throws if
/// there is a driver that does not work.
template <std::move_constructible F>
auto with_devices(int count, F f, const device_options& options = {}) {
  detail::require(count >= 0, "with_devices: ", count, " devices were asked for");
#ifdef __CUDACC__
  if constexpr (detail::check_one_result<F, const device_set<cpu::platform>, const device_set<gpu::platform>>()) {
    if (const int gpus = gpu::count(); gpus > 0) {
      std::vector<int> ordinals(count == 0 ? gpus : count);
      for (std::size_t i = 0; i < ordinals.size(); ++i) ordinals[i] = static_cast<int>(i % gpus);
      const auto devices = gpu::devices_on(ordinals, options);
      return f(devices);
    }
  }
#endif
  const auto devices = cpu::devices(count == 0 ? detail::usable_cores() : count, options);
  return f(devices);
}

/// The same with a `count` of zero.
template <std::move_constructible F>
  requires(!std::integral<F>)
auto with_devices(F f, const device_options& options = {}) {
  return with_devices(0, std::move(f), options);
}

/// Returns `f(state)`. In a file that is not compiled as CUDA, it throws if the state is for GPUs.
template <template <class> class State, std::move_constructible F>
auto visit(any_platform<State>& held, F f) {
  const auto& [value, on_gpus] = detail::access::state(held);
  detail::require(value != nullptr, "visit: this any_platform was moved from");
#ifdef __CUDACC__
  if constexpr (detail::check_one_result<F, State<cpu::platform>, State<gpu::platform>>()) {
    if (on_gpus) return f(*static_cast<State<gpu::platform>*>(value.get()));
  }
#endif
  detail::require(!on_gpus, "visit: the state is for GPUs; compile the file that visits it as CUDA");
  return f(*static_cast<State<cpu::platform>*>(value.get()));
}

/// The same with a const state.
template <template <class> class State, std::move_constructible F>
auto visit(const any_platform<State>& held, F f) {
  return meshax::visit(const_cast<any_platform<State>&>(held), [&](const auto& state) { return f(state); });
}

}  // inline namespace
}  // namespace meshax

#pragma once

#include <concepts>
#include <exception>
#include <iterator>
#include <type_traits>

#include <meshax/core/mistake.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax {
namespace detail {

template <class Join, class F>
auto between_joins(const Join& join, F& f) {
  const auto call = [&] {
    try {
      join(true);
      return f();
    } catch (...) {
      join(false);
      throw;
    }
  };
  if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
    call();
    join(false);
  } else {
    auto result = call();
    join(false);
    return result;
  }
}

}  // namespace detail

/// Returns `f()`. Before and after it, the caller's `stream` and the device's compute stream wait for each other, so
/// `f` may use, make and drop blocks on either. Within `f`, work on one is not ordered with work on the other. Does not
/// block.
template <device_mesh Mesh, std::invocable F>
auto with_stream(const device<Mesh>& self, typename Mesh::platform_type::stream stream, F f) {
  auto& backend = *detail::access::state(self).context.backend();
  return detail::between_joins([&](bool entering) { Mesh::platform_type::join_streams(backend, stream, entering); }, f);
}

/// The same outside a body, with one stream for each local device.
template <device_mesh Mesh, class Streams, std::invocable F>
  requires requires(const Streams& streams) {
    { streams[std::size(streams)] } -> std::convertible_to<typename Mesh::platform_type::stream>;
  }
auto with_streams(const Mesh& on, const Streams& streams, F f) {
  detail::require(std::ssize(streams) == on.local_size(), "with_streams: ", std::size(streams), " streams for ",
                  on.local_size(), " local devices");
  const auto join = [&](bool entering) {
    // Every device must let go of its stream, whatever happens to the others.
    std::exception_ptr failure;
    detail::device_threads::turn turn;
    try {
      // Otherwise the streams would join a graph that another thread is capturing.
      if constexpr (!Mesh::platform_type::on_host) turn = detail::access::state(on).devices->threads().take_turn();
    } catch (const error&) {
      if (entering) throw;
      failure = std::current_exception();
    }
    for (int i = 0; i < on.local_size(); ++i) {
      try {
        Mesh::platform_type::join_streams(*detail::access::state(on).devices->local(i).backend(), streams[i], entering);
      } catch (const error&) {
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  };
  return detail::between_joins(join, f);
}

template <device_mesh Mesh, class Stream, class F>
  requires(!std::is_convertible_v<Stream, typename Mesh::platform_type::stream> &&
           (Mesh::platform_type::on_host || !std::is_integral_v<Stream>))  // A literal 0 is a GPU's stream.
auto with_stream(const device<Mesh>& /*self*/, Stream /*stream*/, F f) {
  static_assert(detail::never<Stream>,
                "meshax: a stream of the wrong type; give a GPU a cudaStream_t or a cuda::stream_ref, and a CPU device "
                "cpu::stream{}; is_gpu tells which you have");
  return f();
}

template <device_mesh Mesh, class F>
auto with_streams(const Mesh& /*on*/, detail::anything /*streams*/, F f) {
  static_assert(detail::never<Mesh>,
                "meshax: with_streams takes a container with a stream for each local device, and then f(); give GPUs "
                "cudaStream_ts or cuda::stream_refs, and CPU devices cpu::streams");
  return f();
}

}  // namespace meshax

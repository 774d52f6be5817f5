#pragma once

// Calls the caller's lookup or update on some keys, whatever its kind and the platform.

#include <meshax/core/call_on.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

template <class Platform, class Key, class T, class F>
struct serve_key_step {
  const Key* keys;
  T* rows;
  index_t width;
  held_function<Platform::on_host, F> serve;

  MESHAX_HOST_DEVICE auto operator()(index_t i, index_t /*lane*/, index_t /*lanes*/) const {
    if constexpr (!is_cooperative<F>) {
      call_on<Platform::on_host>(serve, keys[i], row(i));
    } else if constexpr (Platform::on_host) {
      call_on<true>(serve.function, solo_group{}, keys[i], row(i));
    } else {
      call_on<false>(serve.function, typename Platform::kernels::warp{}, keys[i], row(i));
    }
  }

  MESHAX_HOST_DEVICE view<T, 1> row(index_t i) const { return view<T, 1>(rows + i * width, width); }
};

template <class Platform, class Key, class T, class F>
auto serve_keys(device_backend& backend, const F& serve, const Key* keys, T* rows, index_t count, index_t width) {
  const host_call_scope scope;
  if constexpr (is_on_stream<F>) {
    call_on_host(serve.function, view<const Key, 1>(keys, count), view<T, 2>(rows, count, width),
                 Platform::stream_of(backend));
  } else {
    detail::check_function<Platform>(backend, serve);
    for_each_row<Platform>(backend, count, is_cooperative<F> ? warp_threads : 1,
                           serve_key_step<Platform, Key, T, F>{keys, rows, width, serve});
  }
}

}  // namespace meshax::detail

#pragma once

// Calls the caller's lookup on some keys, whatever its kind and the platform.

#include <meshax/core/device_call.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/core/group.hpp>
#include <meshax/core/view.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

template <class Key, class T, class F>
struct serve_kernel {
  const Key* keys;
  T* rows;
  index_t count;
  index_t width;
  F lookup;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    constexpr int threads_a_key = is_cooperative<F> ? warp_threads : 1;
    for (index_t i = thread.rank() / threads_a_key; i < count; i += thread.size() / threads_a_key) {
      const view<T, 1> row(rows + i * width, width);
      if constexpr (is_cooperative<F>) {
        call_on_device(lookup.function, thread.warp(), keys[i], row);
      } else {
        call_on_device(lookup, keys[i], row);
      }
    }
  }
};

template <class Platform, class Key, class T, class F>
auto serve_keys(device_backend& backend, const F& lookup, const Key* keys, T* rows, index_t count, index_t width) {
  const host_call_scope scope;
  if constexpr (is_on_stream<F>) {
    call_on_host(lookup.function, view<const Key, 1>(keys, count), view<T, 2>(rows, count, width),
                 Platform::stream_of(backend));
  } else if constexpr (!Platform::on_host) {
    if constexpr (check_device_function<F>()) {
      auto& gpu = Platform::kernels::of(backend);
      gpu.check_members(lookup);
      gpu.launch(gpu.grid_for(is_cooperative<F> ? count * warp_threads : count),
                 serve_kernel<Key, T, F>{keys, rows, count, width, lookup});
    }
  } else if constexpr (is_cooperative<F>) {
    for (index_t i = 0; i < count; ++i)
      call_on_host(lookup.function, solo_group{}, keys[i], view<T, 1>(rows + i * width, width));
  } else {
    for (index_t i = 0; i < count; ++i) call_on_host(lookup, keys[i], view<T, 1>(rows + i * width, width));
  }
}

}  // namespace meshax::detail

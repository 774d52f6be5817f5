#pragma once

// How code for both sides calls the caller's functions.

#include <type_traits>

#include <meshax/core/device_call.hpp>
#include <meshax/core/host_call.hpp>

namespace meshax::detail {

/// Lets code for both sides reach the caller's function through a function for one side, where nvcc checks the call.
MESHAX_PICKS_SIDE
template <bool OnHost, class F, class... Args>
MESHAX_HOST_DEVICE auto call_on(const F& function, Args&&... arguments) {
  if constexpr (OnHost) {
    return call_on_host(function, static_cast<Args&&>(arguments)...);
  } else {
    return call_on_device(function, static_cast<Args&&>(arguments)...);
  }
}

/// A function as the member of a step. A kernel needs a copy, and on the host it need not be copyable.
template <bool OnHost, class F>
using held_function = std::conditional_t<OnHost, const F&, F>;

/// Refuses a function that the platform cannot run, or that holds views of memory which the device cannot use.
template <class Platform, class Backend, class F>
auto check_function([[maybe_unused]] Backend& backend, [[maybe_unused]] const F& function) {
  if constexpr (!Platform::on_host) {
    if constexpr (check_device_function<F>()) Platform::kernels::of(backend).check_members(function);
  }
}

}  // namespace meshax::detail

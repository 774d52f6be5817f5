#pragma once

#include <concepts>
#include <utility>
#include <vector>

#include <meshax/cpu.hpp>

#ifdef __CUDACC__
#include <meshax/gpu.hpp>
#endif

namespace meshax {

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
  if (const int gpus = gpu::count(); gpus > 0) {
    std::vector<int> ordinals(count == 0 ? gpus : count);
    for (std::size_t i = 0; i < ordinals.size(); ++i) ordinals[i] = static_cast<int>(i % gpus);
    const auto devices = gpu::devices_on(ordinals, options);
    return f(devices);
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

}  // inline namespace
}  // namespace meshax

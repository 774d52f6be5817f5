#pragma once

// Thrust algorithms on a device's blocks. Where the compiler cannot see CUDA's headers, include this before Thrust's.

#if !defined(THRUST_DEVICE_SYSTEM) && !__has_include(<cuda_runtime_api.h>)
#define THRUST_DEVICE_SYSTEM THRUST_DEVICE_SYSTEM_CPP
#endif

#include <thrust/system/cpp/execution_policy.h>

#include <cstddef>

#include <meshax/runtime/device.hpp>

#ifdef __CUDACC__
#include <meshax/backend/gpu/thrust_policy.hpp>
#endif

namespace meshax {
namespace detail {

/// Thrust's own allocator calls cudaMalloc and cudaFree, which wait for the whole GPU, and for ever beside an NCCL
/// kernel whose peer does the same.
struct pool_allocator {
  using value_type = char;

  device_backend* backend;

  char* allocate(std::size_t bytes) const {
    return bytes == 0 ? nullptr : reinterpret_cast<char*>(backend->allocate(bytes));
  }
  void deallocate(char* data, std::size_t bytes) const noexcept {
    if (data != nullptr) backend->deallocate(reinterpret_cast<std::byte*>(data), bytes);
  }
};

}  // namespace detail

/// The execution policy that runs a Thrust algorithm on this device, in the order of its compute stream and with
/// temporary storage from its memory: `thrust::sort(thrust_policy(device), block.begin(), block.end())`. On a GPU the
/// algorithm blocks only if it has to, as one that returns a value does. Valid until the body returns.
template <device_mesh Mesh>
auto thrust_policy(const device<Mesh>& self) {
  const detail::pool_allocator pool{detail::access::state(self).context.backend().get()};
  if constexpr (Mesh::platform_type::on_host) {
    return ::thrust::cpp::par(pool);
  } else {
#ifdef __CUDACC__
    return detail::gpu_thrust_policy(pool, self.stream());
#else
    static_assert(Mesh::platform_type::on_host, "meshax: Thrust runs on a GPU only from a file compiled as CUDA");
#endif
  }
}

}  // namespace meshax

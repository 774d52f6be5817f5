#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <span>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A word of pinned memory, and what it must hold.
struct awaited_value {
  const void* address;
  std::uint32_t value;
};

/// Holds a stream until words have their values, with no kernel and without the host. It can be captured. Only CUDA's
/// driver has such a call, which is looked up so that nobody has to link the driver.
class value_waits {
 public:
  MESHAX_INLINE value_waits();

  MESHAX_INLINE void enqueue(cudaStream_t stream, std::span<const awaited_value> values) const;

 private:
  void* batch_ = nullptr;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/value_waits.ipp>
#endif

#pragma once

// CUDA's 16-bit floats where the suite is built for GPUs, and otherwise meshax's.

#include <vector>

#include <meshax/meshax.hpp>

#ifdef MESHAX_TEST_GPU
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace test {

#ifdef MESHAX_TEST_GPU
using platform_half = __half;
using platform_bfloat16 = __nv_bfloat16;
#else
using platform_half = meshax::half;
using platform_bfloat16 = meshax::bfloat16;
#endif

template <class T>
std::vector<float> as_floats(const std::vector<T>& values) {
  return {values.begin(), values.end()};
}

}  // namespace test

#pragma once

// Named axes inside the caller's own kernels, and in the same code on a CPU.

#include <meshax/backend/cpu/this_thread.hpp>
#include <meshax/in_kernel/kernel_vmap.hpp>
#include <meshax/simd/math.hpp>

#ifdef __CUDACC__
#include <meshax/backend/gpu/this_thread.hpp>
#endif

#pragma once

// Before a loop of a kernel. An unrolled loop keeps its arrays in registers, and a rolled one compiles its body once.
#ifdef __CUDA_ARCH__
#define MESHAX_DETAIL_UNROLLED _Pragma("unroll")
#define MESHAX_DETAIL_ROLLED _Pragma("unroll 1")
#else
#define MESHAX_DETAIL_UNROLLED
#define MESHAX_DETAIL_ROLLED
#endif

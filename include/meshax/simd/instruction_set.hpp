#pragma once

// The widest vectors that this file is compiled for, and the inline namespace that is named after them.
//
// A program may link files that are compiled for different instruction sets, and the linker keeps one copy of each
// function of a name. So whatever holds a pack, reads MESHAX_SIMD_BYTES or calls something that does either must lie in
// the namespace, or have a template argument that does. Kernels stay outside. tests/simd/check_shared_code.py checks
// it.

#if defined(__AVX512F__)
#define MESHAX_SIMD_BYTES 64
#define MESHAX_SIMD_NAMESPACE simd64
#elif defined(__AVX__)
#define MESHAX_SIMD_BYTES 32
#define MESHAX_SIMD_NAMESPACE simd32
#else
#define MESHAX_SIMD_BYTES 16
#define MESHAX_SIMD_NAMESPACE simd16
#endif

namespace meshax {

// The tag also renames a caller's variable that is a pack, and a function that only returns one.
inline namespace MESHAX_SIMD_NAMESPACE __attribute__((abi_tag)) {}

}  // namespace meshax

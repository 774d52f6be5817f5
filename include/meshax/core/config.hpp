#pragma once

#include <cstdint>

// MESHAX_HOST_DEVICE marks a function that CPU devices and GPUs can both run; MESHAX_DEVICE one that only kernels call.
//
// From a function marked for both, nvcc turns a call to the wrong side into an empty kernel or a crash, with a warning
// at most. The pragma makes those warnings errors for the rest of the caller's file. In a system header, as ours may
// be, there are none, so kernels use a caller's functions, operators and constructors only in MESHAX_DEVICE functions.
// MESHAX_PICKS_SIDE goes before a template for both sides that keeps to that rule.
#ifdef __CUDACC__
#define MESHAX_HOST_DEVICE __host__ __device__
#define MESHAX_DEVICE __device__
#else
#define MESHAX_HOST_DEVICE
#define MESHAX_DEVICE
#endif

#if defined(__CUDACC__) && defined(__NVCC__)
#pragma nv_diag_error 20011, 20013
#define MESHAX_PICKS_SIDE _Pragma("nv_exec_check_disable")
#else
#define MESHAX_PICKS_SIDE
#endif

// MESHAX_INLINE marks a function whose body is in an impl/ file. Its header includes that file, unless the program
// defines MESHAX_SEPARATE_COMPILATION and compiles them all once, through implementation.hpp.
//
// Files that differ in such a macro would disagree on what a function does or where its state is. Linkers refuse a
// symbol that is thread-local in one file only, and print its name.
#define MESHAX_DETAIL_LINK_ALIKE(macro, storage)                                                               \
  extern "C" {                                                                                                 \
  [[gnu::used]] inline storage char meshax_files_disagree_on_##macro; /* NOLINT(bugprone-macro-parentheses) */ \
  }

#ifdef MESHAX_SEPARATE_COMPILATION
#define MESHAX_INLINE
MESHAX_DETAIL_LINK_ALIKE(MESHAX_SEPARATE_COMPILATION, thread_local)
#else
#define MESHAX_INLINE inline
MESHAX_DETAIL_LINK_ALIKE(MESHAX_SEPARATE_COMPILATION, )
#endif

// Goes before a header's function that keeps a static or thread-local variable, so that shared libraries which hide
// their symbols still have one between them.
#define MESHAX_DETAIL_SHARED_STATE [[gnu::visibility("default")]]

namespace meshax {

/// The type of every extent, count and offset.
using index_t = std::int64_t;

}  // namespace meshax

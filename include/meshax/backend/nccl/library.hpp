#pragma once

// How meshax reaches NCCL. By default it loads libnccl.so.2 when GPUs are first joined, so a program needs no linker
// flag. With MESHAX_LINK_NCCL, which meshax::gpu defines, it calls the NCCL that the program is linked with.

#include <dlfcn.h>
#include <nccl.h>

#include <string>
#include <string_view>

#include <meshax/backend/nccl/config.hpp>
#include <meshax/core/error.hpp>

// clang-format off
#define MESHAX_DETAIL_NCCL_FUNCTIONS(X)                                                                               \
  X(ncclAllGather) X(ncclAllReduce) X(ncclBroadcast) X(ncclCommAbort) X(ncclCommDestroy) X(ncclCommFinalize)          \
  X(ncclCommGetAsyncError) X(ncclCommInitRankConfig) X(ncclCommSplit) X(ncclGetErrorString) X(ncclGetLastError)       \
  X(ncclGetUniqueId) X(ncclGetVersion) X(ncclGroupEnd) X(ncclGroupStart) X(ncclRecv) X(ncclReduceScatter) X(ncclSend)
// clang-format on

namespace meshax::detail {

struct nccl_library {
#define MESHAX_DETAIL_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_MEMBER)
#undef MESHAX_DETAIL_MEMBER
};

/// Before this, making a communicator after a non-blocking group crashes inside NCCL, and an abort can hang.
inline constexpr int oldest_nccl = 22600;

/// Why an NCCL with this code from ncclGetVersion cannot be used. Empty if it can.
MESHAX_INLINE std::string version_refusal(int code);

/// Finds every function at once, so that none can turn out to be missing during a transfer. The library stays loaded.
MESHAX_INLINE nccl_library load_nccl(const char* file);

/// Throws if NCCL cannot be loaded; once it has returned, it never does.
MESHAX_INLINE const nccl_library& nccl();

/// Of the library that is linked or loaded, which need not be that of the header.
MESHAX_INLINE int nccl_version();

MESHAX_INLINE void check_nccl(ncclResult_t status, std::string_view call);

/// A communicator means nothing to another copy of NCCL. Each copy returns its own string constants.
inline void require_linked_nccl(const nccl_library& library) {
  require(library.ncclGetErrorString(ncclSuccess) == ::ncclGetErrorString(ncclSuccess),
          "the communicator comes from an NCCL other than libnccl.so.2, such as the static library; compile with "
          "-DMESHAX_LINK_NCCL");
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/library.ipp>
#endif

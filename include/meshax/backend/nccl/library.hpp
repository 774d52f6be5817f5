#pragma once

// How meshax reaches NCCL. By default it loads libnccl.so.2 when GPUs are first joined, so a program needs no linker
// flag. With MESHAX_LINK_NCCL, which meshax::gpu defines, it calls the NCCL that the program is linked with.

#include <dlfcn.h>
#include <nccl.h>

#include <meshax/backend/nccl/config.hpp>
#include <meshax/core/error.hpp>

// clang-format off
#define MESHAX_DETAIL_NCCL_FUNCTIONS(X)                                                                               \
  X(ncclAllGather) X(ncclAllReduce) X(ncclBroadcast) X(ncclCommAbort) X(ncclCommDestroy) X(ncclCommFinalize)          \
  X(ncclCommGetAsyncError) X(ncclCommInitRankConfig) X(ncclCommSplit) X(ncclGetErrorString) X(ncclGetLastError)       \
  X(ncclGetUniqueId) X(ncclGroupEnd) X(ncclGroupStart) X(ncclRecv) X(ncclReduceScatter) X(ncclSend)
// clang-format on

namespace meshax::detail {

struct nccl_library {
#define MESHAX_DETAIL_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_MEMBER)
#undef MESHAX_DETAIL_MEMBER
};

/// Finds every function at once, so that none can turn out to be missing during a transfer. The library stays loaded.
inline nccl_library load_nccl(const char* file) {
  void* const handle = dlopen(file, RTLD_NOW);
  if (handle == nullptr) {
    const char* const cause = dlerror();
    fail("cannot load NCCL (", cause, "); add its folder to LD_LIBRARY_PATH, or compile with -DMESHAX_NO_NCCL to ",
         "join the GPUs of one process with copies");
  }
  const auto find = [&](const char* name) {
    void* const address = dlsym(handle, name);
    require(address != nullptr, file, " has no ", name, "; NCCL 2.18 or later is needed");
    return address;
  };
#define MESHAX_DETAIL_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  return {MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_FIND)};
#undef MESHAX_DETAIL_FIND
}

/// Throws if NCCL cannot be loaded; once it has returned, it never does.
inline const nccl_library& nccl() {
#ifdef MESHAX_LINK_NCCL
#define MESHAX_DETAIL_ADDRESS(name) &::name,
  static const nccl_library library{MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_ADDRESS)};
#undef MESHAX_DETAIL_ADDRESS
#else
  static const nccl_library library = load_nccl("libnccl.so.2");
#endif
  return library;
}

inline void check_nccl(ncclResult_t status, std::string_view call) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string_view more = nccl().ncclGetLastError(nullptr);
  fail(call, " failed: ", nccl().ncclGetErrorString(status), more.empty() ? "" : "; ", more);
}

/// A communicator means nothing to another copy of NCCL. Each copy returns its own string constants.
inline void require_linked_nccl(const nccl_library& library) {
  require(library.ncclGetErrorString(ncclSuccess) == ::ncclGetErrorString(ncclSuccess),
          "the communicator comes from an NCCL other than libnccl.so.2, such as the static library; compile with "
          "-DMESHAX_LINK_NCCL");
}

}  // namespace meshax::detail

#undef MESHAX_DETAIL_NCCL_FUNCTIONS

#pragma once

#include <meshax/backend/nccl/library.hpp>

namespace meshax::detail {

std::string version_refusal(int code) {
  if (code >= oldest_nccl) return {};
  const int major = code < 10000 ? 1000 : 10000;  // The code gained a digit in 2.9.
  return concat("this is NCCL ", code / major, ".", code % major / 100, ".", code % 100, ", and meshax needs ",
                oldest_nccl / 10000, ".", oldest_nccl % 10000 / 100,
                " or later; put a newer libnccl.so.2 first in LD_LIBRARY_PATH, or link with one");
}

nccl_library load_nccl(const char* file) {
  void* const handle = dlopen(file, RTLD_NOW);
  if (handle == nullptr) {
    const char* const cause = dlerror();
    fail("cannot load NCCL (", cause, "); add its folder to LD_LIBRARY_PATH, or compile with -DMESHAX_NO_NCCL to ",
         "join the GPUs of one process with copies");
  }
  const auto find = [&](const char* name) {
    void* const address = dlsym(handle, name);
    require(address != nullptr, file, " has no ", name, ", so it is not NCCL");
    return address;
  };
  // First, because an old one lacks some of the others.
  int version = 0;
  (void)reinterpret_cast<decltype(&::ncclGetVersion)>(find("ncclGetVersion"))(&version);
  require(version >= oldest_nccl, file, ": ", version_refusal(version));
#define MESHAX_DETAIL_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  return {MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_FIND)};
#undef MESHAX_DETAIL_FIND
}

const nccl_library& nccl() {
#ifdef MESHAX_LINK_NCCL
#define MESHAX_DETAIL_ADDRESS(name) &::name,
  static const nccl_library linked{MESHAX_DETAIL_NCCL_FUNCTIONS(MESHAX_DETAIL_ADDRESS)};
#undef MESHAX_DETAIL_ADDRESS
  return linked;
#else
  static const nccl_library loaded = load_nccl("libnccl.so.2");
  return loaded;
#endif
}

int nccl_version() {
  int code = 0;
  check_nccl(nccl().ncclGetVersion(&code), "ncclGetVersion");
  return code;
}

void check_nccl(ncclResult_t status, std::string_view call) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string_view more = nccl().ncclGetLastError(nullptr);
  fail(call, " failed: ", nccl().ncclGetErrorString(status), more.empty() ? "" : "; ", more);
}

}  // namespace meshax::detail

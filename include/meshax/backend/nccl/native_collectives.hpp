#pragma once

#include <nccl.h>

#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

MESHAX_INLINE ncclDataType_t nccl_type(scalar_type type);

inline ncclRedOp_t nccl_reduction(native_collective::reduction how) {
  if (how == native_collective::reduction::sum) return ncclSum;
  return how == native_collective::reduction::min ? ncclMin : ncclMax;
}

MESHAX_INLINE void enqueue_native(const native_collective& call, ncclComm_t comm, cudaStream_t stream);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/native_collectives.ipp>
#endif

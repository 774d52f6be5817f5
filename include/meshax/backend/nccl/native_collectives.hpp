#pragma once

#include <nccl.h>

#include <optional>
#include <span>

#include <meshax/backend/nccl/communicators.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Empty where NCCL has no such type, and for 16-bit floats, whose sums it rounds at each hop.
MESHAX_INLINE std::optional<ncclDataType_t> nccl_type(const data_type& type);

inline ncclRedOp_t nccl_reduction(native_collective::reduction how) {
  if (how == native_collective::reduction::sum) return ncclSum;
  return how == native_collective::reduction::min ? ncclMin : ncclMax;
}

/// NCCL has the call's type.
MESHAX_INLINE void enqueue_native(const native_collective& call, ncclComm_t comm, cudaStream_t stream);

/// Both ends skip a transfer of zero bytes.
MESHAX_INLINE void enqueue_transfers(std::span<const transfer> transfers, ncclComm_t comm, cudaStream_t stream);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/native_collectives.ipp>
#endif

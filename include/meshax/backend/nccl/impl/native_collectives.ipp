#pragma once

#include <meshax/backend/nccl/native_collectives.hpp>

namespace meshax::detail {

ncclDataType_t nccl_type(scalar_type type) {
  // clang-format off
  switch (type) {
    case scalar_type::i8: return ncclInt8;
    case scalar_type::i32: return ncclInt32;
    case scalar_type::u32: return ncclUint32;
    case scalar_type::i64: return ncclInt64;
    case scalar_type::u64: return ncclUint64;
    case scalar_type::f16: return ncclFloat16;
    case scalar_type::bf16: return ncclBfloat16;
    case scalar_type::f32: return ncclFloat32;
    case scalar_type::f64: return ncclFloat64;
    default: return ncclUint8;
  }
  // clang-format on
}

void enqueue_native(const native_collective& call, ncclComm_t comm, cudaStream_t stream) {
  const ncclDataType_t type = nccl_type(call.type);
  const ncclRedOp_t how = nccl_reduction(call.how);
  switch (call.what) {
    case native_collective::kind::all_reduce:
      return check_nccl(nccl().ncclAllReduce(call.from, call.to, call.count, type, how, comm, stream), "ncclAllReduce");
    case native_collective::kind::reduce_scatter:
      return check_nccl(nccl().ncclReduceScatter(call.from, call.to, call.count, type, how, comm, stream),
                        "ncclReduceScatter");
    case native_collective::kind::all_gather:
      return check_nccl(nccl().ncclAllGather(call.from, call.to, call.count, type, comm, stream), "ncclAllGather");
    case native_collective::kind::broadcast:
      return check_nccl(nccl().ncclBroadcast(call.from, call.to, call.count, type, call.root, comm, stream),
                        "ncclBroadcast");
  }
}

}  // namespace meshax::detail

#pragma once

#include <cstdint>
#include <utility>

#include <meshax/backend/nccl/native_collectives.hpp>

namespace meshax::detail {

std::optional<ncclDataType_t> nccl_type(const data_type& type) {
  constexpr std::pair<data_type, ncclDataType_t> codes[] = {
      {find_data_type<bool>(), ncclUint8},           {find_data_type<std::int8_t>(), ncclInt8},
      {find_data_type<std::uint8_t>(), ncclUint8},   {find_data_type<std::int32_t>(), ncclInt32},
      {find_data_type<std::uint32_t>(), ncclUint32}, {find_data_type<std::int64_t>(), ncclInt64},
      {find_data_type<std::uint64_t>(), ncclUint64}, {find_data_type<float>(), ncclFloat32},
      {find_data_type<double>(), ncclFloat64},
  };
  for (const auto& [ours, code] : codes) {
    if (ours == type) return code;
  }
  return std::nullopt;
}

void enqueue_native(const native_collective& call, ncclComm_t comm, cudaStream_t stream) {
  const ncclDataType_t type = nccl_type(call.type).value_or(ncclNumTypes);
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

void enqueue_transfers(std::span<const transfer> transfers, ncclComm_t comm, cudaStream_t stream) {
  for (const transfer& t : transfers) {
    if (t.bytes == 0) continue;
    if (t.sends) {
      check_nccl(nccl().ncclSend(t.data, t.bytes, ncclUint8, t.peer, comm, stream), "ncclSend");
    } else {
      check_nccl(nccl().ncclRecv(t.data, t.bytes, ncclUint8, t.peer, comm, stream), "ncclRecv");
    }
  }
}

}  // namespace meshax::detail

#pragma once

#include <cuda.h>

#include <algorithm>
#include <vector>

#include <meshax/backend/gpu/handles.hpp>
#include <meshax/backend/gpu/value_waits.hpp>

namespace meshax::detail {

value_waits::value_waits() {
  constexpr const char* name = "cuStreamBatchMemOp";
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  check_cuda(cudaGetDriverEntryPointByVersion(name, &batch_, 12000, cudaEnableDefault, &found),
             "cudaGetDriverEntryPointByVersion");
#else
  check_cuda(cudaGetDriverEntryPoint(name, &batch_, cudaEnableDefault, &found), "cudaGetDriverEntryPoint");
#endif
  require(found == cudaDriverEntryPointSuccess, "the CUDA driver has no ", name, "; update it");
}

void value_waits::enqueue(cudaStream_t stream, std::span<const awaited_value> values) const {
  constexpr std::size_t most = 255;
  std::vector<CUstreamBatchMemOpParams> waits(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto& wait = waits[i].waitValue;
    wait.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    wait.address = reinterpret_cast<CUdeviceptr>(values[i].address);
    wait.value = values[i].value;
    wait.flags = CU_STREAM_WAIT_VALUE_EQ;
  }
  for (std::size_t first = 0; first < waits.size(); first += most) {
    const auto count = static_cast<unsigned>(std::min(most, waits.size() - first));
    const CUresult status = reinterpret_cast<decltype(&cuStreamBatchMemOp)>(batch_)(stream, count, &waits[first], 0);
    require(status == CUDA_SUCCESS, "cuStreamBatchMemOp failed with the driver's error ", static_cast<int>(status));
  }
}

}  // namespace meshax::detail

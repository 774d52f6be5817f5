#pragma once

#include <meshax/backend/gpu/handles.hpp>

namespace meshax::detail {

void fail_cuda(cudaError_t status, std::string_view call) {
  ignore_cuda(status);
  fail(call, " failed: ", cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

current_gpu::current_gpu(int ordinal) : ordinal_(ordinal) {
  check_cuda(cudaGetDevice(&previous_), "cudaGetDevice");
  check_cuda(cudaSetDevice(ordinal), "cudaSetDevice");
}

owned_stream make_stream(bool urgent) {
  int least = 0;
  int greatest = 0;
  check_cuda(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least),
             "cudaStreamCreateWithPriority");
  return owned_stream(stream);
}

owned_event make_event() {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  return owned_event(event);
}

void record_event(const owned_event& event, cudaStream_t stream) {
  check_cuda(cudaEventRecord(event.get(), stream), "cudaEventRecord");
}

void wait_for_event(cudaStream_t stream, const owned_event& event) {
  check_cuda(cudaStreamWaitEvent(stream, event.get(), 0), "cudaStreamWaitEvent");
}

bool has_passed(const owned_event& event) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) return false;
  check_cuda(status, "cudaEventQuery");
  return true;
}

bool is_idle(cudaStream_t stream) {
  const cudaError_t status = cudaStreamQuery(stream);
  if (status == cudaErrorNotReady) return false;
  check_cuda(status, "cudaStreamQuery");
  return true;
}

}  // namespace meshax::detail

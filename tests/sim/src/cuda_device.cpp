// Devices and errors.

#include "capture.hpp"
#include "machine.hpp"
#include "memory.hpp"
#include "scheduler.hpp"

using namespace sim::detail;

namespace {

struct error_text {
  cudaError_t error;
  const char* name;
  const char* description;
};

error_text text_of(cudaError_t error) {
  static constexpr error_text all[] = {
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
      {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
      {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress", "an illegal memory access was encountered"},
      {cudaErrorLaunchTimeout, "cudaErrorLaunchTimeout", "the simulator found a deadlock"},
      {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure"},
      {cudaErrorIllegalState, "cudaErrorIllegalState", "the resource is in the wrong state"},
      {cudaErrorStreamCaptureUnsupported, "cudaErrorStreamCaptureUnsupported", "not permitted during a capture"},
      {cudaErrorStreamCaptureInvalidated, "cudaErrorStreamCaptureInvalidated", "an earlier error broke the capture"},
      {cudaErrorStreamCaptureMerge, "cudaErrorStreamCaptureMerge", "two captures would merge"},
      {cudaErrorStreamCaptureUnmatched, "cudaErrorStreamCaptureUnmatched", "the capture began on another stream"},
      {cudaErrorStreamCaptureUnjoined, "cudaErrorStreamCaptureUnjoined", "the capture has unjoined work"},
      {cudaErrorStreamCaptureIsolation, "cudaErrorStreamCaptureIsolation", "a dependency on uncaptured work"},
      {cudaErrorStreamCaptureImplicit, "cudaErrorStreamCaptureImplicit", "the legacy stream meets a capture"},
      {cudaErrorCapturedEvent, "cudaErrorCapturedEvent", "the event was captured"},
      {cudaErrorStreamCaptureWrongThread, "cudaErrorStreamCaptureWrongThread", "the capture began on another thread"},
      {cudaErrorInitializationError, "cudaErrorInitializationError", "initialization error"},
      {cudaErrorStubLibrary, "cudaErrorStubLibrary", "the driver is a stub library"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver", "the driver is older than the runtime"},
      {cudaErrorSystemNotReady, "cudaErrorSystemNotReady", "system not yet initialized"},
      {cudaErrorSystemDriverMismatch, "cudaErrorSystemDriverMismatch", "the parts of the driver do not match"},
      {cudaErrorInvalidSymbol, "cudaErrorInvalidSymbol", "invalid device symbol"},
      {cudaErrorInvalidDeviceFunction, "cudaErrorInvalidDeviceFunction", "invalid device function"},
      {cudaErrorNoKernelImageForDevice, "cudaErrorNoKernelImageForDevice", "the simulator cannot load the kernel"},
      {cudaErrorPeerAccessUnsupported, "cudaErrorPeerAccessUnsupported", "the GPUs have no peer access"},
      {cudaErrorPeerAccessAlreadyEnabled, "cudaErrorPeerAccessAlreadyEnabled", "peer access is already enabled"},
      {cudaErrorPeerAccessNotEnabled, "cudaErrorPeerAccessNotEnabled", "peer access has not been enabled"},
      {cudaErrorAssert, "cudaErrorAssert", "device-side assert triggered"},
      {cudaErrorMisalignedAddress, "cudaErrorMisalignedAddress", "misaligned address"},
      {cudaErrorInvalidPc, "cudaErrorInvalidPc", "invalid program counter"},
      {cudaErrorCooperativeLaunchTooLarge, "cudaErrorCooperativeLaunchTooLarge", "too many blocks to be resident"},
      {cudaErrorNotSupported, "cudaErrorNotSupported", "operation not supported"},
      {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"},
  };
  for (const error_text& text : all) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

void expect_gpu(int gpu) {
  expect(the_machine().opts.device_count_error == cudaSuccess, the_machine().opts.device_count_error);
  expect(the_machine().opts.gpus > 0, cudaErrorNoDevice);
  expect(valid_gpu(gpu), cudaErrorInvalidDevice);
}

struct attribute {
  cudaDeviceAttr name;
  std::size_t value;
  int cudaDeviceProp::* property = nullptr;
};

constexpr attribute attributes[] = {
    {cudaDevAttrComputeCapabilityMajor, 8, &cudaDeviceProp::major},
    {cudaDevAttrComputeCapabilityMinor, 0, &cudaDeviceProp::minor},
    {cudaDevAttrWarpSize, 32, &cudaDeviceProp::warpSize},
    {cudaDevAttrMultiProcessorCount, multiprocessors, &cudaDeviceProp::multiProcessorCount},
    {cudaDevAttrMaxThreadsPerBlock, max_block_threads, &cudaDeviceProp::maxThreadsPerBlock},
    {cudaDevAttrMaxThreadsPerMultiProcessor, threads_a_multiprocessor, &cudaDeviceProp::maxThreadsPerMultiProcessor},
    {cudaDevAttrMaxBlocksPerMultiprocessor, blocks_a_multiprocessor, &cudaDeviceProp::maxBlocksPerMultiProcessor},
    {cudaDevAttrMaxRegistersPerBlock, 65536, &cudaDeviceProp::regsPerBlock},
    {cudaDevAttrMaxRegistersPerMultiprocessor, 65536, &cudaDeviceProp::regsPerMultiprocessor},
    {cudaDevAttrL2CacheSize, 40 << 20, &cudaDeviceProp::l2CacheSize},
    {cudaDevAttrMemoryPoolsSupported, 1, &cudaDeviceProp::memoryPoolsSupported},
    {cudaDevAttrUnifiedAddressing, 1, &cudaDeviceProp::unifiedAddressing},
    {cudaDevAttrCanMapHostMemory, 1, &cudaDeviceProp::canMapHostMemory},
    {cudaDevAttrManagedMemory, 1, &cudaDeviceProp::managedMemory},
    {cudaDevAttrConcurrentManagedAccess, 1, &cudaDeviceProp::concurrentManagedAccess},
    {cudaDevAttrPageableMemoryAccess, 0, &cudaDeviceProp::pageableMemoryAccess},
    {cudaDevAttrConcurrentKernels, 1, &cudaDeviceProp::concurrentKernels},
    {cudaDevAttrCooperativeLaunch, 1, &cudaDeviceProp::cooperativeLaunch},
    {cudaDevAttrMaxBlockDimX, max_block_extents[0]},
    {cudaDevAttrMaxBlockDimY, max_block_extents[1]},
    {cudaDevAttrMaxBlockDimZ, max_block_extents[2]},
    {cudaDevAttrMaxGridDimX, max_grid_extents[0]},
    {cudaDevAttrMaxGridDimY, max_grid_extents[1]},
    {cudaDevAttrMaxGridDimZ, max_grid_extents[2]},
    {cudaDevAttrMaxSharedMemoryPerBlock, max_shared_bytes},
    {cudaDevAttrMaxSharedMemoryPerBlockOptin, max_opted_shared_bytes},
    {cudaDevAttrMaxSharedMemoryPerMultiprocessor, max_opted_shared_bytes + reserved_shared_bytes},
    {cudaDevAttrReservedSharedMemoryPerBlock, reserved_shared_bytes},
};

cudaDeviceProp properties() {
  cudaDeviceProp all{.name = "Simulated GPU"};
  for (const attribute& a : attributes) {
    if (a.property != nullptr) all.*a.property = static_cast<int>(a.value);
  }
  std::ranges::copy(max_block_extents, all.maxThreadsDim);
  std::ranges::copy(max_grid_extents, all.maxGridSize);
  all.totalGlobalMem = gpu_memory_bytes;
  all.sharedMemPerBlock = max_shared_bytes;
  all.sharedMemPerBlockOptin = max_opted_shared_bytes;
  all.sharedMemPerMultiprocessor = max_opted_shared_bytes + reserved_shared_bytes;
  all.reservedSharedMemPerBlock = reserved_shared_bytes;
  return all;
}

}  // namespace

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaGetLastError() { return std::exchange(last_cuda_error(), cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_cuda_error(); }

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  return cuda_call(__func__, [&] { *runtimeVersion = CUDART_VERSION; });
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  return cuda_call(__func__, [&] { *driverVersion = the_machine().opts.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return cuda_call(__func__, [&] {
    expect_gpu(0);
    *count = the_machine().opts.gpus;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return cuda_call(__func__, [&] {
    expect_gpu(0);
    *device = current().gpu;
  });
}

cudaError_t cudaSetDevice(int device) {
  return cuda_call(__func__, [&] {
    expect_gpu(device);
    current().gpu = device;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return cuda_call(__func__, [&] {
    expect_gpu(device);
    *prop = properties();
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return cuda_call(__func__, [&] {
    expect_gpu(device);
    const auto* found = std::ranges::find(attributes, attr, &attribute::name);
    require(found != std::end(attributes), cudaErrorInvalidValue, "unsupported",
            "the simulator lacks the attribute " + std::to_string(attr));
    *value = static_cast<int>(found->value);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* canAccessPeer, int device, int peerDevice) {
  return cuda_call(__func__, [&] {
    expect_gpu(device);
    expect_gpu(peerDevice);
    *canAccessPeer = device != peerDevice && the_machine().opts.peer_access ? 1 : 0;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peerDevice, unsigned /*flags*/) {
  return cuda_call(__func__, [&] {
    expect(valid_gpu(peerDevice) && peerDevice != current().gpu, cudaErrorInvalidDevice);
    expect(the_machine().opts.peer_access, cudaErrorPeerAccessUnsupported);
    expect(the_machine().enabled_peers.emplace(current().process, current().gpu, peerDevice).second,
           cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peerDevice) {
  return cuda_call(__func__, [&] {
    synchronize_implicitly();
    expect(the_machine().enabled_peers.erase({current().process, current().gpu, peerDevice}) != 0,
           cudaErrorPeerAccessNotEnabled);
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return cuda_call(__func__, [&] {
    if (leastPriority != nullptr) *leastPriority = 0;
    if (greatestPriority != nullptr) *greatestPriority = -5;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return cuda_call(__func__, [&] {
    expect_gpu(current().gpu);
    for (const auto& s : the_machine().slots) {
      if (s->where == current()) refuse_if_capturing(*s, "a stream of the GPU is capturing");
    }
    synchronize(process_work(current().gpu), current().gpu);
  });
}

// Streams and events outlive it here.
cudaError_t cudaDeviceReset() {
  return cuda_call(__func__, [&] {
    expect_gpu(current().gpu);
    synchronize_implicitly();
    reset_memory(current());
  });
}

// These tune what the simulator does not model: how the host waits, caches, and the sizes of stacks and buffers.

cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) {
  return cuda_call(__func__, [] { expect_gpu(current().gpu); });
}

cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) {
  return cuda_call(__func__, [] { expect_gpu(current().gpu); });
}

cudaError_t cudaFuncSetCacheConfig(const void* /*func*/, cudaFuncCache /*cacheConfig*/) {
  return cuda_call(__func__, [] { expect_gpu(current().gpu); });
}

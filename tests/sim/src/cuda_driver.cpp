// The driver's functions, which a program reaches through the runtime.

#include <cuda.h>

#include <cstring>

#include "machine.hpp"
#include "memory.hpp"
#include "scheduler.hpp"

using namespace sim::detail;

namespace {

void enqueue_value_wait(stream& s, const CUstreamBatchMemOpParams& wait) {
  require(wait.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 && wait.waitValue.flags == CU_STREAM_WAIT_VALUE_EQ,
          cudaErrorInvalidValue, "unsupported", "only a wait for 32 equal bits is simulated");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const region word = find_region(reinterpret_cast<const void*>(wait.waitValue.address), sizeof(cuuint32_t));
  require(word.owner && word.owner->accessible_from(s.where), cudaErrorInvalidValue, "wrong device",
          "the stream's GPU has no access to the memory");
  const std::int64_t deadlocks = the_machine().deadlocks;
  enqueue(s, call_name(), [word, deadlocks, wanted = wait.waitValue.value](const operation& op) {
    if (word.owner->freed) violation("use after free", describe(op) + " waits on " + describe(*word.owner));
    if (word.owner->freed || deadlocks != the_machine().deadlocks) return progress::done;
    cuuint32_t found = 0;
    std::memcpy(&found, open_view(*word.owner) + (word.address - word.owner->address), sizeof found);
    return found == wanted ? progress::done : progress::none;
  });
}

CUresult batch_memory_operations(CUstream handle, unsigned count, CUstreamBatchMemOpParams* batch, unsigned flags) {
  const cudaError_t runtimes_own = last_cuda_error();
  const cudaError_t result = cuda_call("cuStreamBatchMemOp", [&] {
    require(count < 256 && flags == 0, cudaErrorInvalidValue, "invalid argument", "too many operations, or flags");
    for (unsigned i = 0; i < count; ++i) enqueue_value_wait(*find_stream(handle), batch[i]);
  });
  last_cuda_error() = runtimes_own;
  return static_cast<CUresult>(result);
}

cudaError_t find_entry_point(const char* name, std::string_view symbol, void** address,
                             cudaDriverEntryPointQueryResult* status) {
  return cuda_call(name, [&] {
    const bool known = symbol == "cuStreamBatchMemOp";
    *address = known ? reinterpret_cast<void*>(&batch_memory_operations) : nullptr;
    if (status != nullptr) *status = known ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** funcPtr, unsigned /*cudaVersion*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* driverStatus) {
  return find_entry_point(__func__, symbol, funcPtr, driverStatus);
}
#else
cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** funcPtr, unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult* driverStatus) {
  return find_entry_point(__func__, symbol, funcPtr, driverStatus);
}
#endif

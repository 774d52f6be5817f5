// Launches, and what a program can ask about a kernel.

#include <cstring>

#include "loader.hpp"
#include "ptx/grid.hpp"
#include "scheduler.hpp"

using namespace sim::detail;

namespace {

using sim::ptx::word;

word product(const dim3& extents) { return word{extents.x} * extents.y * extents.z; }

bool fits(const dim3& extents, const std::array<unsigned, 3>& limits) {
  return extents.x - 1 < limits[0] && extents.y - 1 < limits[1] && extents.z - 1 < limits[2];
}

word most_threads(const kernel& k) { return k.code->most_threads == 0 ? max_block_threads : k.code->most_threads; }

machine::placement on_current_gpu(const kernel& k) { return {&k, current().process, current().gpu}; }

std::size_t most_dynamic_shared_bytes(const kernel& k) {
  const auto& opted = the_machine().opted_shared_bytes;
  const auto found = opted.find(on_current_gpu(k));
  return found != opted.end() ? found->second : max_shared_bytes - std::min(max_shared_bytes, k.static_shared_bytes);
}

/// Registers set no bound, since only ptxas knows how many a kernel takes.
int resident_blocks(const kernel& k, word threads, std::size_t dynamic_shared_bytes) {
  if (threads == 0 || threads > most_threads(k) || dynamic_shared_bytes > most_dynamic_shared_bytes(k)) return 0;
  const word by_threads = threads_a_multiprocessor / ((threads + 31) / 32 * 32);
  const word by_memory = (max_opted_shared_bytes + reserved_shared_bytes) /
                         (k.static_shared_bytes + dynamic_shared_bytes + reserved_shared_bytes);
  return static_cast<int>(std::min({by_threads, by_memory, word{blocks_a_multiprocessor}}));
}

void check_limits(const kernel& k, const sim::ptx::launch& l) {
  const auto limit = [&](bool kept, cudaError_t error, const char* rule) {
    if (kept) return;
    const auto text = [](const dim3& d) {
      return "(" + std::to_string(d.x) + ", " + std::to_string(d.y) + ", " + std::to_string(d.z) + ")";
    };
    require(false, error, "invalid argument",
            rule + ("; <<<" + text(l.blocks) + ", " + text(l.threads) + ", " + std::to_string(l.shared_bytes)) +
                ">>> of " + k.name);
  };
  limit(fits(l.blocks, max_grid_extents), cudaErrorInvalidConfiguration,
        "a grid has from 1 to (2^31 - 1, 65535, 65535) blocks");
  limit(fits(l.threads, max_block_extents) && product(l.threads) <= max_block_threads, cudaErrorInvalidConfiguration,
        "a block has from 1 to 1024 threads, and at most 64 along z");
  const auto& required = k.code->required_threads;
  limit(product(l.threads) <= most_threads(k) &&
            (required[0] == 0 || required == std::array<word, 3>{l.threads.x, l.threads.y, l.threads.z}),
        cudaErrorInvalidValue, "the block breaks the kernel's launch bounds");
  limit(k.static_shared_bytes <= max_shared_bytes && l.shared_bytes <= most_dynamic_shared_bytes(k),
        cudaErrorInvalidValue, "a block has 48 KiB of shared memory, or what cudaFuncSetAttribute has granted");
  const word resident = word{multiprocessors} * resident_blocks(k, product(l.threads), l.shared_bytes);
  limit(!l.cooperative || product(l.blocks) <= resident, cudaErrorCooperativeLaunchTooLarge,
        "all the blocks of a cooperative launch must be resident at once");
  limit(product(l.blocks) <= max_grid_extents[0], cudaErrorNotSupported, "the simulator runs at most 2^31 - 1 blocks");
  const machine& m = the_machine();
  limit(m.launches.size() + m.queued < sim::ptx::thread_id::most_launches, cudaErrorNotSupported,
        "the simulator runs at most 2^23 launches");
}

cudaError_t launch(const char* name, const void* stub, void** arguments, sim::ptx::launch l, cudaStream_t handle) {
  return cuda_call(name, [&] {
    const auto s = find_stream(handle);
    require(s->where == current(), cudaErrorInvalidResourceHandle, "wrong device",
            "the stream does not belong to the current GPU");
    kernel& k = load_kernel(stub);
    check_limits(k, l);
    l.kernel = k.code;
    l.parameters.resize(k.code->parameter_bytes);
    for (const sim::ptx::slot& parameter : k.code->parameters)
      std::memcpy(l.parameters.data() + parameter.offset, *arguments++, parameter.bytes);

    // A graph copies this before it first runs, so each of its launches makes a grid of its own.
    auto run = [&k, l, grid = std::shared_ptr<sim::ptx::grid>(),
                deadlocks = std::int64_t{}](const operation& op) mutable {
      machine& m = the_machine();
      if (!grid) {
        grid = std::make_shared<sim::ptx::grid>(l, op);
        deadlocks = m.deadlocks;
        ++k.runs;
        ++m.counted[op.where.gpu].launches;
      }
      return deadlocks == m.deadlocks ? grid->advance() : progress::done;
    };
    enqueue(*s, k.name.c_str(), std::move(run));
  });
}

/// Those of `<<<>>>` whose arguments are still being evaluated.
thread_local std::vector<cudaLaunchConfig_t> configurations;

}  // namespace

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t stream) {
  return launch(__func__, func, args, {.blocks = gridDim, .threads = blockDim, .shared_bytes = sharedMem}, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                                        cudaStream_t stream) {
  return launch(__func__, func, args,
                {.blocks = gridDim, .threads = blockDim, .shared_bytes = sharedMem, .cooperative = true}, stream);
}

// It goes by the name of the template that programs call.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* func, void** args) {
  constexpr const char* name = "cudaLaunchKernelEx";
  sim::ptx::launch l{.blocks = config->gridDim, .threads = config->blockDim, .shared_bytes = config->dynamicSmemBytes};
  for (const cudaLaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == cudaLaunchAttributeCooperative) l.cooperative = attribute.val.cooperative != 0;
    // The others only advise, or allow an overlap.
    if (attribute.id == cudaLaunchAttributeClusterDimension)
      return cuda_call(name,
                       [] { require(false, cudaErrorNotSupported, "unsupported", "the simulator has no clusters"); });
  }
  return launch(name, func, args, l, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return cuda_call(__func__, [&] {
    const kernel& k = load_kernel(func);
    *attr = {};
    attr->sharedSizeBytes = k.static_shared_bytes;
    attr->localSizeBytes = k.code->decoded().frame_bytes;
    attr->maxThreadsPerBlock = static_cast<int>(most_threads(k));
    attr->ptxVersion = attr->binaryVersion = k.code->owner->architecture();
    attr->maxDynamicSharedSizeBytes = static_cast<int>(most_dynamic_shared_bytes(k));
  });
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  return cuda_call(__func__, [&] {
    const kernel& k = load_kernel(func);
    if (attr == cudaFuncAttributePreferredSharedMemoryCarveout) return;  // only advice
    require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorNotSupported, "unsupported",
            "the simulator lacks the attribute");
    require(value >= 0 && k.static_shared_bytes + value <= max_opted_shared_bytes, cudaErrorInvalidValue,
            "invalid argument", "a block has at most 163 KiB of shared memory; " + k.name);
    the_machine().opted_shared_bytes[on_current_gpu(k)] = value;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* numBlocks, const void* func, int blockSize,
                                                                   size_t dynamicSMemSize, unsigned /*flags*/) {
  return cuda_call(__func__, [&] { *numBlocks = resident_blocks(load_kernel(func), blockSize, dynamicSMemSize); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks, const void* func, int blockSize,
                                                          size_t dynamicSMemSize) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(numBlocks, func, blockSize, dynamicSMemSize, 0);
}

// What nvcc makes of `<<<>>>`. A kernel's handle is the address of its stub.
extern "C" {

unsigned __cudaPushCallConfiguration(dim3 gridDim, dim3 blockDim, size_t sharedMem, cudaStream_t stream) {
  configurations.push_back({gridDim, blockDim, sharedMem, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* gridDim, dim3* blockDim, size_t* sharedMem, void* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  *gridDim = configurations.back().gridDim;
  *blockDim = configurations.back().blockDim;
  *sharedMem = configurations.back().dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = configurations.back().stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, gridDim, blockDim, args, sharedMem, stream);
}
}

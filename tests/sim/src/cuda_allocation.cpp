// Pools, allocations and frees.

#include "capture.hpp"
#include "machine.hpp"
#include "memory.hpp"
#include "scheduler.hpp"
#include "stand_alone.hpp"

using namespace sim::detail;

namespace {

region whole(const std::shared_ptr<allocation>& memory) { return {memory, memory->address, memory->bytes}; }

// An allocation and a free each count as a write of everything, so any use that is not ordered between them is a race.
void* allocate_in_order(std::size_t bytes, const std::shared_ptr<pool>& source, stream& s) {
  if (bytes == 0) return nullptr;
  if (!s.capturing) unsafe_call();
  const auto memory = allocate(bytes, memory_kind::pooled, source->where);
  memory->source = source;
  source->used_bytes += bytes;
  source->peak_bytes = std::max(source->peak_bytes, source->used_bytes);
  if (s.capturing) {
    memory->by_graph = true;
    memory->mapped = false;
    s.capturing->recorded.lock()->allocations.push_back(memory);
  }
  enqueue(s, call_name(), [memory](const operation& op) {
    make_undefined(op, whole(memory));
    return progress::done;
  });
  return memory->address;
}

cudaMemPool_t default_pool(context where) {
  cudaMemPool_t& handle = the_machine().default_pools[{where.process, where.gpu}];
  if (handle == nullptr) handle = the_machine().pools.add(std::make_shared<pool>(pool{where}));
  return handle;
}

void* allocate_now(std::size_t bytes, memory_kind kind) {
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  unsafe_call();
  synchronize_to_allocate();
  if (kind != memory_kind::device && the_machine().stands_alone) run_unattended();
  return bytes == 0 ? nullptr : allocate(bytes, kind, current())->address;
}

std::shared_ptr<allocation> release(void* address, bool pinned) {
  auto memory = find_region(address, 1).owner;
  require(memory && memory->address == address && (memory->kind == memory_kind::pinned) == pinned,
          cudaErrorInvalidValue, "invalid argument", "not a pointer from the matching allocation call");
  memory->released = true;
  --the_machine().allocations;
  return memory;
}

void free_now(void* address, bool pinned) {
  if (address == nullptr) return;
  unsafe_call();
  const auto memory = release(address, pinned);
  if (memory->kind == memory_kind::pooled) {
    const auto unobserved = [](const past_access& past) {
      return the_machine().observed[past.by.slot] < past.by.number;
    };
    if (std::ranges::any_of(memory->history, unobserved)) {
      violation("race", "cudaFree does not wait for work on memory from a pool");
    }
  } else {
    synchronize_to_allocate();
  }
  deallocate(*memory);
}

/// The address serves every launch, so it goes only with the graph.
void free_in_capture(void* address, stream& s) {
  const auto memory = find_region(address, 1).owner;
  require_of_capture(*s.capturing, memory && memory->by_graph, cudaErrorInvalidValue,
                     "a capture can free only what a capture has allocated");
  release(address, false);
  enqueue(s, call_name(), [memory](const operation& op) {
    make_undefined(op, whole(memory));
    return progress::done;
  });
  s.capturing->recorded.lock()->retained.emplace_back(nullptr, [memory](const void* /*nothing*/) {
    if (!memory->freed) deallocate(*memory);
  });
}

}  // namespace

cudaError_t cudaMemPoolCreate(cudaMemPool_t* memPool, const cudaMemPoolProps* poolProps) {
  return cuda_call(__func__, [&] {
    require(poolProps->allocType == cudaMemAllocationTypePinned &&
                poolProps->location.type == cudaMemLocationTypeDevice && valid_gpu(poolProps->location.id),
            cudaErrorInvalidValue, "invalid argument", "a pool must be pinned, and located on a GPU");
    auto created = std::make_shared<pool>();
    created->where = {current().process, poolProps->location.id};
    *memPool = the_machine().pools.add(std::move(created));
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* memPool, int device) {
  return cuda_call(__func__, [&] {
    expect(valid_gpu(device), cudaErrorInvalidDevice);
    *memPool = default_pool({current().process, device});
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
  const auto body = [&] {
    lookup(the_machine().pools, memPool);
    the_machine().pools.erase(memPool);
  };
  return cuda_call(__func__, body, on_failure::still_run);
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, cudaMemPoolAttr attr, void* value) {
  return cuda_call(__func__, [&] {
    const auto p = lookup(the_machine().pools, memPool);
    require(value != nullptr, cudaErrorInvalidValue, "invalid argument", "null pointer");
    if (attr == cudaMemPoolAttrReleaseThreshold) p->kept_bytes = *static_cast<const std::uint64_t*>(value);
  });
}

// Memory whose free has yet to run stays in the pool.
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
  return cuda_call(__func__, [&] {
    const auto p = lookup(the_machine().pools, memPool);
    unsafe_call();
    p->peak_bytes = std::max(p->used_bytes, std::min(p->peak_bytes, minBytesToKeep));
    synchronize_to_allocate();
  });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t memPool, const cudaMemAccessDesc* descList, size_t count) {
  return cuda_call(__func__, [&] {
    const auto p = lookup(the_machine().pools, memPool);
    for (std::size_t i = 0; i < count; ++i) {
      const auto [location, flags] = descList[i];
      require(location.type == cudaMemLocationTypeDevice && valid_gpu(location.id), cudaErrorInvalidValue,
              "invalid argument", "the location is not a GPU");
      const bool own = location.id == p->where.gpu;
      if (flags == cudaMemAccessFlagsProtReadWrite) {
        expect(own || the_machine().opts.peer_access, cudaErrorInvalidDevice);
        p->peers.insert(location.id);
      } else {
        expect(!own, cudaErrorInvalidDevice);
        p->peers.erase(location.id);
      }
    }
  });
}

cudaError_t cudaMallocFromPoolAsync(void** ptr, size_t size, cudaMemPool_t memPool, cudaStream_t stream) {
  return cuda_call(__func__,
                   [&] { *ptr = allocate_in_order(size, lookup(the_machine().pools, memPool), *find_stream(stream)); });
}

cudaError_t cudaMallocAsync(void** devPtr, size_t size, cudaStream_t hStream) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(hStream);
    *devPtr = allocate_in_order(size, the_machine().pools.find(default_pool(s->where)), *s);
  });
}

cudaError_t cudaFreeAsync(void* devPtr, cudaStream_t hStream) {
  const auto body = [&] {
    const auto s = find_stream(hStream);
    if (devPtr == nullptr) return;
    if (s->capturing) return free_in_capture(devPtr, *s);
    unsafe_call();
    enqueue(*s, call_name(), [memory = release(devPtr, false)](const operation& op) {
      touch(op, whole(memory), access_kind::write);
      deallocate(*memory);
      return progress::done;
    });
  };
  return cuda_call(__func__, body, on_failure::still_run);
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return cuda_call(__func__, [&] { *devPtr = allocate_now(size, memory_kind::device); });
}

cudaError_t cudaMallocPitch(void** devPtr, size_t* pitch, size_t width, size_t height) {
  constexpr std::size_t row_alignment = 512;
  *pitch = (width + row_alignment - 1) / row_alignment * row_alignment;
  return cuda_call(__func__, [&] { *devPtr = allocate_now(*pitch * height, memory_kind::device); });
}

cudaError_t cudaFree(void* devPtr) {
  return cuda_call(__func__, [&] { free_now(devPtr, false); }, on_failure::still_run);
}

cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return cuda_call(__func__, [&] { *ptr = allocate_now(size, memory_kind::pinned); });
}

// Every GPU can use all pinned memory, at the host's address, whatever the flags.
cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return cuda_call(__func__, [&] { *pHost = allocate_now(size, memory_kind::pinned); });
}

cudaError_t cudaHostGetDevicePointer(void** pDevice, void* pHost, unsigned /*flags*/) {
  return cuda_call(__func__, [&] {
    const auto memory = owner_of(pHost);
    expect(memory && memory->kind == memory_kind::pinned, cudaErrorInvalidValue);
    *pDevice = pHost;
  });
}

cudaError_t cudaMallocManaged(void** devPtr, size_t size, unsigned /*flags*/) {
  return cuda_call(__func__, [&] { *devPtr = allocate_now(size, memory_kind::managed); });
}

// Managed memory is in one place here, so there is nothing to move.
#if CUDART_VERSION >= 13000
cudaError_t cudaMemPrefetchAsync(const void* devPtr, size_t count, cudaMemLocation /*location*/, unsigned /*flags*/,
                                 cudaStream_t stream) {
#else
cudaError_t cudaMemPrefetchAsync(const void* devPtr, size_t count, int /*dstDevice*/, cudaStream_t stream) {
#endif
  return cuda_call(__func__, [&] {
    find_stream(stream);
    const auto memory = find_region(devPtr, count).owner;
    require(memory && memory->kind == memory_kind::managed, cudaErrorInvalidValue, "invalid argument",
            "the memory is not managed");
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return cuda_call(__func__, [&] {
    *total = gpu_memory_bytes;
    *free = gpu_memory_bytes - std::min(gpu_memory_bytes, bytes_in_use(current().gpu));
  });
}

cudaError_t cudaFreeHost(void* ptr) {
  return cuda_call(__func__, [&] { free_now(ptr, true); }, on_failure::still_run);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* ptr) {
  return cuda_call(__func__, [&] {
    void* address = const_cast<void*>(ptr);
    const auto memory = owner_of(ptr);
    if (!memory || memory->released || !memory->mapped || memory->where.process != current().process) {
      *attributes = {cudaMemoryTypeUnregistered, -2, nullptr, address};
    } else if (memory->host_can_touch()) {
      *attributes = {memory->kind == memory_kind::pinned ? cudaMemoryTypeHost : cudaMemoryTypeManaged,
                     memory->where.gpu, address, address};
    } else {
      *attributes = {cudaMemoryTypeDevice, memory->where.gpu, address, nullptr};
    }
  });
}

// Copies and fills.

#include <cstring>

#include "capture.hpp"
#include "loader.hpp"
#include "machine.hpp"
#include "memory.hpp"
#include "scheduler.hpp"

using namespace sim::detail;

namespace {

cudaMemcpyKind direction(const region& to, const region& from) {
  if (from.on_device()) return to.on_device() ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return to.on_device() ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

/// Memory from cudaMalloc can be copied from any GPU; a pool's only from those with access to it.
void require_copyable(const region& range, const stream& s) {
  require(!range.owner || range.owner->kind != memory_kind::pooled || range.owner->accessible_from(s.where),
          cudaErrorInvalidValue, "wrong device", "the stream's GPU has no access to the memory's pool");
}

void count_bytes(const operation& op, const region& range) {
  if (range.on_device()) the_machine().counted[op.where.gpu].copied_bytes += static_cast<std::int64_t>(range.bytes);
}

enum class copy_form { blocking, async, peer };

void copy(void* dst, const void* src, std::size_t bytes, cudaMemcpyKind kind, stream& s, copy_form form) {
  if (bytes == 0) return;
  const bool blocking = form == copy_form::blocking;
  const region to = find_region(dst, bytes);
  const region from = find_region(src, bytes);
  const cudaMemcpyKind actual = direction(to, from);
  const auto is_managed = [](const region& range) { return range.owner && range.owner->kind == memory_kind::managed; };
  require(kind == cudaMemcpyDefault || kind == actual || is_managed(to) || is_managed(from), cudaErrorInvalidValue,
          "invalid argument", "the direction does not match the pointers");
  require(
      std::less_equal<>()(to.address + bytes, from.address) || std::less_equal<>()(from.address + bytes, to.address),
      cudaErrorInvalidValue, "invalid argument", "the ranges overlap");
  if (form != copy_form::peer) {
    require_copyable(to, s);
    require_copyable(from, s);
  }
  if (form == copy_form::peer || !to.owner || !from.owner)
    refuse_if_capturing(s, "a peer copy, or one with pageable memory");
  if (actual == cudaMemcpyDeviceToHost) ++the_machine().device_to_host_copies;
  if (blocking) synchronize_implicitly();

  // A pageable source is staged before the call returns, maybe after a wait for the stream.
  const bool stages = actual == cudaMemcpyHostToDevice && !from.owner;
  if (stages && one_in(4)) drain(stream_contents(s));
  std::vector<std::byte> staged;
  if (stages) staged.assign(from.address, from.address + bytes);
  // After a deadlock the call has returned, and a pageable range may be gone.
  const std::int64_t deadlocks = the_machine().deadlocks;
  const auto run = [to, from, actual, deadlocks, staged = std::move(staged)](const operation& op) {
    if (deadlocks != the_machine().deadlocks) return progress::done;
    const std::byte* source = staged.empty() ? touch(op, from, access_kind::read) : staged.data();
    std::byte* target = touch(op, to, access_kind::write);
    if (source != nullptr && target != nullptr) std::memcpy(target, source, to.bytes);
    copy_definedness(to, from);
    ++the_machine().counted[op.where.gpu].copies;
    count_bytes(op, from);
    count_bytes(op, to);
    if (actual == cudaMemcpyDeviceToHost) note_readback(op);
    return progress::done;
  };
  enqueue(s, call_name(), run, actual == cudaMemcpyDeviceToDevice);

  const bool waits =
      actual == cudaMemcpyHostToHost || !to.owner || (blocking && !stages && actual != cudaMemcpyDeviceToDevice);
  if (waits) synchronize(s.contents, s.where.gpu);
}

void copy_rows(void* dst, std::size_t dpitch, const void* src, std::size_t spitch, std::size_t width,
               std::size_t height, cudaMemcpyKind kind, stream& s, copy_form form) {
  require(width <= std::min(dpitch, spitch), cudaErrorInvalidPitchValue, "invalid argument",
          "a row is wider than its pitch");
  for (std::size_t row = 0; row < height; ++row)
    copy(static_cast<std::byte*>(dst) + row * dpitch, static_cast<const std::byte*>(src) + row * spitch, width, kind, s,
         form);
}

void fill(void* address, int value, std::size_t bytes, stream& s) {
  if (bytes == 0) return;
  const region range = find_region(address, bytes);
  require(range.owner && range.owner->accessible_from(s.where), cudaErrorInvalidValue, "wrong device",
          "the stream's GPU has no access to the memory");
  enqueue(s, call_name(), [range, value](const operation& op) {
    if (std::byte* target = touch(op, range, access_kind::write)) std::memset(target, value, range.bytes);
    ++the_machine().counted[op.where.gpu].launches;
    count_bytes(op, range);
    return progress::done;
  });
}

void copy_between(void* dst, int to_gpu, const void* src, int from_gpu, std::size_t bytes, stream& s) {
  const auto lies_on = [bytes](const void* address, int gpu) {
    const region range = find_region(address, bytes);
    return bytes == 0 || (range.on_device() && range.owner->where.gpu == gpu);
  };
  require(lies_on(dst, to_gpu) && lies_on(src, from_gpu), cudaErrorInvalidValue, "wrong device",
          "a pointer is not on the GPU that is named for it");
  copy(dst, src, bytes, cudaMemcpyDeviceToDevice, s, copy_form::peer);
}

}  // namespace

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return cuda_call(__func__, [&] { copy(dst, src, count, kind, *find_stream(nullptr), copy_form::blocking); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return cuda_call(__func__, [&] { copy(dst, src, count, kind, *find_stream(stream), copy_form::async); });
}

cudaError_t cudaMemcpy2D(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return cuda_call(__func__, [&] {
    copy_rows(dst, dpitch, src, spitch, width, height, kind, *find_stream(nullptr), copy_form::blocking);
  });
}

cudaError_t cudaMemcpy2DAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    copy_rows(dst, dpitch, src, spitch, width, height, kind, *find_stream(stream), copy_form::async);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* dst, int dstDevice, const void* src, int srcDevice, size_t count,
                                cudaStream_t stream) {
  return cuda_call(__func__, [&] { copy_between(dst, dstDevice, src, srcDevice, count, *find_stream(stream)); });
}

// It follows all that the three GPUs have been given, and all their later work follows it.
cudaError_t cudaMemcpyPeer(void* dst, int dstDevice, const void* src, int srcDevice, size_t count) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(nullptr);
    for (const int gpu : {current().gpu, dstDevice, srcDevice}) s->contents.add(process_work(gpu));
    copy_between(dst, dstDevice, src, srcDevice, count, *s);
    synchronize(s->contents, s->where.gpu);
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* src, size_t count, size_t offset, cudaMemcpyKind kind) {
  return cuda_call(__func__, [&] {
    copy(variable_of(symbol).address + offset, src, count, kind, *find_stream(nullptr), copy_form::blocking);
  });
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* src, size_t count, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    copy(variable_of(symbol).address + offset, src, count, kind, *find_stream(stream), copy_form::async);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  return cuda_call(__func__, [&] {
    copy(dst, variable_of(symbol).address + offset, count, kind, *find_stream(nullptr), copy_form::blocking);
  });
}

cudaError_t cudaMemcpyFromSymbolAsync(void* dst, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    copy(dst, variable_of(symbol).address + offset, count, kind, *find_stream(stream), copy_form::async);
  });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return cuda_call(__func__, [&] { fill(devPtr, value, count, *find_stream(stream)); });
}

// Despite its name, it waits only for a fill of pinned memory.
cudaError_t cudaMemset(void* devPtr, int value, size_t count) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(nullptr);
    fill(devPtr, value, count, *s);
    if (count != 0 && !find_region(devPtr, count).on_device()) synchronize(s->contents, s->where.gpu);
  });
}

#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/core/function_ref.hpp>
#include <meshax/core/strided_copy.hpp>
#include <meshax/core/view.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax {
namespace detail {

/// Every allocation is aligned to this, which is therefore the strictest alignment that an element may have.
inline constexpr std::size_t allocation_alignment = 256;

class pending_use;

/// One device's memory and compute stream, on bytes, so that code above it is compiled once for all element types.
/// Every call is ordered on that stream.
class device_backend {
 public:
  device_backend() = default;
  device_backend(const device_backend&) = delete;
  device_backend& operator=(const device_backend&) = delete;
  virtual ~device_backend() = default;

  virtual std::string name() const = 0;
  virtual bool on_host() const = 0;

  /// Calls `f` with this as the thread's current device.
  virtual void as_current(function_ref<void()> f) = 0;

  /// The same for good, on a thread of ours. Going back to GPU 0 would make a context there.
  virtual void make_current() {}

  /// `bytes` is not zero. Any thread may deallocate.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  virtual void deallocate(std::byte* data, std::size_t bytes) noexcept = 0;

  /// The same for a table's storage, which nothing else is likely to reuse. The device's own pool does not keep it.
  virtual std::byte* allocate_lasting(std::size_t bytes) { return allocate(bytes); }
  virtual void deallocate_lasting(std::byte* data, std::size_t bytes) noexcept { deallocate(data, bytes); }

  /// Frees what the device's own pool keeps for reuse. Blocks.
  virtual void release_unused_memory(watchdog watch) = 0;

  /// Throws unless this device can use the caller's memory at `data`.
  virtual void check_pointer(const std::byte* data) const = 0;

  /// Throws, naming `what`, if the compute stream is being captured in a graph.
  virtual void refuse_capture(std::string_view /*what*/) const {}
  virtual bool is_captured() const { return false; }

  virtual void fill(std::byte* data, std::uint8_t value, std::size_t bytes) = 0;
  virtual void copy(const strided_copy& plan) = 0;

  static constexpr std::size_t preview_slots = 256;
  static constexpr std::size_t preview_bytes = 8;

  /// Starts to copy preview_bytes bytes to the host, and returns where they will be after the next download or
  /// synchronize. They stay until that slot is used again.
  virtual const std::byte* preview(std::size_t /*slot*/, const std::byte* from) { return from; }

  // These three block.
  virtual void upload(std::byte* to, const std::byte* host, std::size_t bytes, watchdog watch) = 0;
  virtual void download(std::byte* host, const std::byte* from, std::size_t bytes, watchdog watch) = 0;
  virtual void synchronize(watchdog watch) = 0;

  void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
    copy({to, from, static_cast<index_t>(bytes), {}, {}, {}});
  }

  std::vector<const pending_use*> pending_uses;  // of the asynchronous collectives that have not been waited for
};

}  // namespace detail

/// A kind of device: `cpu::platform` or `gpu::platform`. It adds to a device's memory what needs types: the stream that
/// callers see and, on a GPU, kernel launches.
template <class P>
concept platform = requires(detail::device_backend& backend, typename P::stream stream) {
  { P::on_host } -> std::convertible_to<bool>;
  { P::stream_of(backend) } -> std::same_as<typename P::stream>;
  P::join_streams(backend, stream, true);
};

namespace detail {

/// Refuses a container whose type says that the platform cannot use its memory.
template <platform Platform, class Container>
constexpr bool check_memory() {
  constexpr bool host_on_gpu = !Platform::on_host && space_of<Container>() == memory_space::host;
  constexpr bool device_on_cpu = Platform::on_host && space_of<Container>() == memory_space::device;
  static_assert(!host_on_gpu,
                "meshax: host memory was given to a GPU; pass device memory, or copy it there with shard");
  static_assert(!device_on_cpu, "meshax: GPU memory was given to a CPU device; pass host memory, or use GPU devices");
  return !host_on_gpu && !device_on_cpu;
}

}  // namespace detail
/// Whether a device, a mesh, a set of devices, a block or an array is on GPUs: `if constexpr
/// (is_gpu<decltype(device)>)`.
template <class X>
  requires platform<typename std::remove_cvref_t<X>::platform_type>
inline constexpr bool is_gpu = !std::remove_cvref_t<X>::platform_type::on_host;

}  // namespace meshax

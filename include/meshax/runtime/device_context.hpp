#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <typeinfo>
#include <utility>
#include <vector>

#include <meshax/runtime/allocator.hpp>
#include <meshax/runtime/device_backend.hpp>
#include <meshax/runtime/late_read.hpp>
#include <meshax/runtime/later_rounds.hpp>
#include <meshax/runtime/trace_hook.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax {

struct device_options {
  /// How long any one wait for another device, or for a stream, may take.
  std::chrono::milliseconds deadline = std::chrono::minutes(10);

  /// Verifies what types cannot: that all replicas are equal. Slow.
  bool checked = false;

  /// Each is a function that takes a local device's number, and returns the `cpu::memory_resource` or
  /// `gpu::memory_resource` that its memory comes from, in place of a pool of its own. Devices ignore the other kind's.
  /// A resource that is returned by value or by smart pointer is kept until the device and its arrays are gone. One
  /// that is returned by reference or by plain pointer must outlive them.
  detail::allocator_option<detail::host_memory> cpu_allocator{};
  detail::allocator_option<detail::gpu_memory> gpu_allocator{};
};

/// Bytes of array data that one device has exchanged. Counts, shapes and other bookkeeping are left out.
struct traffic {
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_from_host = 0;
  std::uint64_t bytes_to_host = 0;
};

namespace detail {

/// Ends a wait for a stream when the link fails or the deadline passes.
class stream_watchdog {
 public:
  stream_watchdog(transport& link, std::chrono::milliseconds allowed, std::string_view awaited)
      : link_(link), limit_(allowed), awaited_(awaited) {}

  MESHAX_INLINE void operator()() const;

 private:
  transport& link_;
  deadline limit_;
  std::string_view awaited_;
};

class device_context;

/// The device whose body this thread is running, or null.
MESHAX_DETAIL_SHARED_STATE inline const device_context*& running_device() {
  thread_local const device_context* device = nullptr;
  return device;
}

/// One of this process's devices, free of types.
class alignas(128) device_context {
 public:
  device_context(int id, std::shared_ptr<device_backend> backend, std::unique_ptr<transport> link,
                 const device_options& options)
      : id_(id), options_(options), backend_(std::move(backend)), link_(std::move(link)) {}

  int id() const { return id_; }
  const device_options& options() const { return options_; }
  const std::shared_ptr<device_backend>& backend() const { return backend_; }
  transport& link() const { return *link_; }

  /// The one T that a higher layer keeps with this device, made on first use. For the device's own thread.
  template <class T>
  T& attached() {
    for (const auto& [type, value] : attached_) {
      if (*type == typeid(T)) return *static_cast<T*>(value.get());
    }
    return *static_cast<T*>(attached_.emplace_back(&typeid(T), std::make_shared<T>()).second.get());
  }

  /// They ride with the next download or synchronize.
  late_reads& later() { return later_; }

  /// Throws in another device's body. `what` belongs to this device.
  void require_own(std::string_view what) const {
    if (running_device() != this && running_device() != nullptr) refuse_foreign(what);
  }

  /// Null unless the device is being traced.
  trace_hook* tracing() const { return trace_.get(); }
  void trace_to(std::shared_ptr<trace_hook> hook) { trace_ = std::move(hook); }

  traffic counters() const { return {sent_.load(), received_.load(), from_host_.load(), to_host_.load()}; }
  void count_exchange(std::uint64_t sent, std::uint64_t received) {
    // One thread at a time counts, and a locked addition would wait for the stores of the exchange.
    sent_.store(sent_.load(std::memory_order_relaxed) + sent, std::memory_order_relaxed);
    received_.store(received_.load(std::memory_order_relaxed) + received, std::memory_order_relaxed);
  }
  void count_host_copy(std::uint64_t from_host, std::uint64_t to_host) {
    from_host_.fetch_add(from_host, std::memory_order_relaxed);
    to_host_.fetch_add(to_host, std::memory_order_relaxed);
  }

  void upload(std::byte* to, const std::byte* host, std::size_t bytes) {
    const traced span(tracing(), "upload");
    if (bytes != 0) backend_->upload(to, host, bytes, watch());
  }
  MESHAX_INLINE void download(std::byte* host, const std::byte* from, std::size_t bytes);
  MESHAX_INLINE void synchronize();
  MESHAX_INLINE void release_unused_memory();

  /// Counts the asynchronous collectives that the current body has started and not waited for.
  void count_pending(int change) { pending_ += change; }
  void forget_pending() {
    pending_ = 0;
    rounds_.forget();
  }
  MESHAX_INLINE void require_nothing_pending();

  later_rounds& rounds() { return rounds_; }

  /// See transport::exchange_on_host.
  void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) {
    rounds_.catch_up();
    link_->exchange_on_host(op, group, mine, all);
  }

  /// Every member's `mine`, one after the other. Collective; blocks.
  template <element T>
  std::vector<T> gather_on_host(const operation& op, const device_group& group, std::span<const T> mine) {
    const traced span(tracing(), op.name);
    std::vector<T> all(mine.size() * group.members.size());
    exchange_on_host(op, group, std::as_bytes(mine), std::as_writable_bytes(std::span(all)));
    return all;
  }

 private:
  [[noreturn]] MESHAX_INLINE void refuse_foreign(std::string_view what) const;
  MESHAX_INLINE void check_link();
  stream_watchdog watch() const { return {*link_, options_.deadline, "the compute stream"}; }

  int id_;
  int pending_ = 0;
  device_options options_;
  std::shared_ptr<device_backend> backend_;
  std::unique_ptr<transport> link_;
  std::shared_ptr<trace_hook> trace_;
  std::vector<std::pair<const std::type_info*, std::shared_ptr<void>>> attached_;
  late_reads later_;
  std::atomic<std::uint64_t> sent_ = 0;
  std::atomic<std::uint64_t> received_ = 0;
  std::atomic<std::uint64_t> from_host_ = 0;
  std::atomic<std::uint64_t> to_host_ = 0;
  later_rounds rounds_;  // last, since its thread uses the rest
};

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/device_context.ipp>
#endif

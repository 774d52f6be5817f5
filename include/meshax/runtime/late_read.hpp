#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// A few bytes on a GPU that the host wants, but not enough to wait for them.
class late_read {
 public:
  late_read() = default;
  late_read(const late_read&) = delete;
  late_read& operator=(const late_read&) = delete;
  virtual ~late_read() = default;

  /// Where the device_backend::preview_bytes bytes lie.
  virtual const std::byte* source() const = 0;

  /// Gets them as they are after all the work so far. What it throws leaves the call that waited.
  virtual void deliver(const std::byte* value) = 0;
};

/// The reads that ride with a device's next wait.
class late_reads {
 public:
  /// The read is dropped if its owners let go of it first.
  void add(const std::shared_ptr<late_read>& read) { waiting_.push_back({read, nullptr}); }

  /// The read is made in any case.
  void keep(const std::shared_ptr<late_read>& read) { waiting_.push_back({read, read}); }

  bool empty() const { return waiting_.empty(); }

  /// Whether one wait can take no more.
  bool is_full() const { return waiting_.size() >= device_backend::preview_slots; }

  /// `wait` blocks until the compute stream is idle.
  void ride_with(device_backend& backend, function_ref<void()> wait) {
    waiting_.empty() || backend.is_captured() ? wait() : deliver_after(backend, wait);
  }

 private:
  struct entry {
    std::weak_ptr<late_read> read;
    std::shared_ptr<late_read> kept;
    const std::byte* value = nullptr;
  };

  MESHAX_INLINE void deliver_after(device_backend& backend, function_ref<void()> wait);

  std::vector<entry> waiting_;
  bool delivering_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/late_read.ipp>
#endif

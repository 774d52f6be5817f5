#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// The transfers of one operation. Declare it after their buffers: if it is destroyed before finish, it withdraws the
/// transfers, so that no other device touches memory that is being freed.
class exchange {
 public:
  exchange(device_context& device, const operation& op) : device_(&device), op_(op) {}
  exchange(exchange&& other) noexcept
      : device_(other.device_),
        op_(other.op_),
        last_(other.last_),
        begun_(other.begun_),
        open_(std::exchange(other.open_, false)) {}
  exchange& operator=(exchange&&) = delete;
  ~exchange() {
    if (!open_) return;
    device_->rounds().forget();  // Their transfers are withdrawn too, which must not pass for their arrival.
    device_->link().abandon();
  }

  MESHAX_INLINE ticket post(const device_group& group, std::span<const transfer> transfers);
  MESHAX_INLINE ticket post_uncounted(const device_group& group, std::span<const transfer> transfers);

  /// Says whether the transport took the call.
  MESHAX_INLINE bool post_native(const device_group& group, const native_collective& call);

  MESHAX_INLINE void join(ticket posted);

  /// Whether finish would not wait.
  bool is_over() { return last_ == 0 || device_->link().is_over(last_); }

  /// Orders the compute stream after everything posted.
  void finish() {
    join(last_);
    open_ = false;
  }

 private:
  device_context* device_;
  operation op_;
  ticket last_ = 0;
  bool begun_ = false;
  bool open_ = false;
};

/// A whole operation that is a transport::swap. It is neither counted nor traced.
inline void swap_uncounted(device_context& device, const operation& op, const device_group& group, const transfer& out,
                           const transfer& in, function_ref<void()> meanwhile = {}) {
  device.rounds().catch_up();
  try {
    device.link().swap(op, group, out, in, meanwhile);
  } catch (...) {
    device.link().abandon();
    throw;
  }
}

MESHAX_INLINE void swap_traced(device_context& device, const operation& op, const device_group& group,
                               const transfer& out, const transfer& in, function_ref<void()> meanwhile);

/// The same for array data.
inline void swap_with_peer(device_context& device, const operation& op, const device_group& group, const transfer& out,
                           const transfer& in, function_ref<void()> meanwhile) {
  if (device.tracing() != nullptr) return swap_traced(device, op, group, out, in, meanwhile);
  swap_uncounted(device, op, group, out, in, [&] {
    device.count_exchange(out.bytes, in.bytes);
    meanwhile();
  });
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/exchange.ipp>
#endif

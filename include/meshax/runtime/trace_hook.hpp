#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// What a device tells a trace, on its own thread or on the one that stands in for it.
class trace_hook {
 public:
  virtual ~trace_hook() = default;

  /// Scopes nest. Returns what `close` needs.
  virtual std::size_t open(std::string_view name) = 0;
  virtual void close(std::size_t opened) noexcept = 0;

  /// Records a post. `start()` makes it and returns its ticket, or zero if there was none after all.
  virtual void record_post(const operation& op, const device_group& group, std::span<const transfer> transfers,
                           function_ref<ticket()> start) = 0;

  /// A CPU's transport may say when each message of a post finished. Otherwise the post counts until it is joined.
  virtual void note_finished(ticket posted, std::int64_t time) = 0;
  virtual void note_joined(ticket posted) = 0;
};

/// A span for the length of a scope, if the device is being traced.
class traced {
 public:
  traced(trace_hook* hook, std::string_view name) : hook_(hook) {
    if (hook_ != nullptr) [[unlikely]]
      opened_ = hook_->open(name);
  }
  traced(const traced&) = delete;
  traced& operator=(const traced&) = delete;
  ~traced() {
    if (hook_ != nullptr) [[unlikely]]
      hook_->close(opened_);
  }

 private:
  trace_hook* hook_;
  std::size_t opened_ = 0;
};

}  // namespace meshax::detail

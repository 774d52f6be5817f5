#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <meshax/runtime/device_context.hpp>
#include <meshax/runtime/device_threads.hpp>
#include <meshax/runtime/exchange.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax::detail {

/// Throws a copy of `original` with a new message, if it is exactly one of the listed types.
template <class... Exceptions>
void rethrow_as_same_type(const std::exception& original, const std::string& message) {
  ((typeid(original) == typeid(Exceptions) ? throw Exceptions(message) : void()), ...);
}

/// Rethrows a device's exception with its type intact. A message can be extended only where we can build that type.
[[noreturn]] inline void rethrow_from_device(const std::exception_ptr& cause, int device) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& original) {
    rethrow_as_same_type<error, std::runtime_error, std::logic_error, std::invalid_argument, std::out_of_range,
                         std::length_error, std::domain_error, std::range_error, std::overflow_error,
                         std::underflow_error>(original, concat("device ", device, ": ", original.what()));
    throw;
  }
}

inline std::string describe(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& original) {
    return original.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

inline device_options validated(device_options options) {
  require(options.deadline.count() > 0, "device_options::deadline is ", options.deadline.count(),
          " ms; it must be positive");
  // A longer one would overflow the clock's nanoseconds.
  options.deadline = std::min<std::chrono::milliseconds>(options.deadline, std::chrono::years(100));
  return options;
}

/// A set of devices: all of them in this process, or one in each process.
class cluster {
 public:
  cluster(int size, int first_local, int local_size, const device_options& options)
      : size_(size),
        first_local_(first_local),
        options_(validated(options)),
        threads_(local_size, first_local, options_.deadline) {}

  /// Adds the next local device.
  void add(std::shared_ptr<device_backend> backend, std::unique_ptr<transport> link) {
    const int id = first_local_ + static_cast<int>(locals_.size());
    locals_.push_back(std::make_unique<device_context>(id, std::move(backend), std::move(link), options_));
  }

  int size() const { return size_; }
  int first_local() const { return first_local_; }
  int local_size() const { return threads_.size(); }
  bool all_local() const { return local_size() == size_; }
  const device_options& options() const { return options_; }
  device_threads& threads() { return threads_; }
  int failed_device() const { return failed_device_.load(); }

  /// `hook` is called whenever a run fails.
  void on_failure(std::function<void()> hook) { on_failure_ = std::move(hook); }

  device_context& local(int i) const { return *locals_[i]; }

  int local_index(int id) const {
    require(id >= 0 && id < size_, "there is no device ", id, " among ", size_, " devices");
    require(id >= first_local_ && id < first_local_ + local_size(), "device ", id, " belongs to another process");
    return id - first_local_;
  }

  device_group everyone(int id) const {
    device_group group{std::vector<int>(size_), id};
    std::iota(group.members.begin(), group.members.end(), 0);
    return group;
  }

  /// Calls `body(local index, context)` on each local device's thread, with that device current.
  void run(function_ref<void(int, device_context&)> body) {
    require(being_captured() == nullptr || being_captured() == this || local(0).backend()->on_host(),
            "a call on other devices than the graph's cannot be captured in a CUDA graph; make it before or after");
    const run_failure failure = threads_.run([&](int i) {
      device_context& device = local(i);
      device.link().check_health();
      const auto work = [&] {
        const traced span(device.tracing(), "call");
        device.forget_pending();
        body(i, device);
        device.require_nothing_pending();
      };
      if (i == 0) return device.backend()->as_current(work);
      device.backend()->make_current();
      work();
    });
    if (!failure.cause) return;
    // Other processes cannot know where this one stopped, so their next exchange with it would not pair up.
    if (!all_local()) local(0).link().give_up(describe(failure.cause));
    if (on_failure_) on_failure_();
    failed_device_ = first_local_ + failure.member;
    rethrow_from_device(failure.cause, first_local_ + failure.member);
  }

 private:
  int size_;
  int first_local_;
  device_options options_;
  device_threads threads_;
  std::vector<std::unique_ptr<device_context>> locals_;
  std::atomic<int> failed_device_ = -1;
  std::function<void()> on_failure_;
};

}  // namespace meshax::detail

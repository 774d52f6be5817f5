#pragma once

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <tuple>

#include <meshax/core/arithmetic.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

void rethrow_from_device(const std::exception_ptr& cause, int device) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& original) {
    rethrow_as_same_type<error, std::runtime_error, std::logic_error, std::invalid_argument, std::out_of_range,
                         std::length_error, std::domain_error, std::range_error, std::overflow_error,
                         std::underflow_error>(original, concat("device ", device, ": ", original.what()));
    throw;
  }
}

std::string describe(const std::exception_ptr& cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception& original) {
    return original.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

device_options validated(device_options options) {
  require(options.deadline.count() > 0, "device_options::deadline is ", options.deadline.count(),
          " ms; it must be positive");
  // A longer one would overflow the clock's nanoseconds.
  options.deadline = std::min<std::chrono::milliseconds>(options.deadline, std::chrono::years(100));
  return options;
}

inline std::vector<int> ids_below(int count) {
  std::vector<int> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

cluster::cluster(int size, int first_local, int local_size, const device_options& options)
    : size_(size),
      first_local_(first_local),
      options_(validated(options)),
      threads_(local_size, first_local, options_.deadline),
      replicas_(local_size),
      everyone_(ids_below(size)),
      groups_(first_local, local_size),
      process_(getpid()) {}

cluster::~cluster() {
  if (all_local() || process_ == getpid()) return;
  for (std::unique_ptr<device_context>& each : locals_) std::ignore = each.release();
}

void cluster::add(std::shared_ptr<device_backend> backend, std::unique_ptr<transport> link) {
  const int id = first_local_ + static_cast<int>(locals_.size());
  locals_.push_back(std::make_unique<device_context>(id, std::move(backend), std::move(link), options_));
}

int cluster::local_index(int id) const {
  require(id >= 0 && id < size_, "there is no device ", id, " among ", size_, " devices");
  require(id >= first_local_ && id < first_local_ + local_size(), "device ", id, " belongs to another process");
  return id - first_local_;
}

class running_device_scope {
 public:
  explicit running_device_scope(const device_context& device) : outer_(std::exchange(running_device(), &device)) {}
  running_device_scope(const running_device_scope&) = delete;
  running_device_scope& operator=(const running_device_scope&) = delete;
  ~running_device_scope() { running_device() = outer_; }

 private:
  const device_context* outer_;
};

void cluster::run(function_ref<void(int, device_context&)> body) {
  require(being_captured() == nullptr || being_captured() == this || local(0).backend()->on_host(),
          "a call on other devices than the graph's cannot be captured in a CUDA graph; make it before or after");
  const run_failure failure = threads_.run([&](int i) {
    device_context& device = local(i);
    device.link().check_health();
    const auto work = [&] {
      const running_device_scope running(device);
      const traced span(device.tracing(), "call");
      device.forget_pending();
      try {
        body(i, device);
      } catch (...) {
        device.rounds().forget();  // A `pending` may have outlived the body.
        throw;
      }
      device.require_nothing_pending();
      device.link().confirm_sends();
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
  link_failure_reported_ = local(0).link().has_failed();
  rethrow_from_device(failure.cause, first_local_ + failure.member);
}

void cluster::report_failure() {
  if (link_failure_reported_ || !local(0).link().has_failed()) return;
  if (const device_context* running = running_device()) return running->link().check_health();
  run([](int /*i*/, device_context& /*device*/) {});
}

void cluster::compare_between_threads() {
  std::vector<std::vector<replica_ledger::record>> each(local_size());
  run([&](int i, device_context& device) { each[i] = replicas_.take_records(i, device); });
  std::vector<replica_ledger::record> all;
  for (const auto& some : each) all.insert(all.end(), some.begin(), some.end());
  replica_ledger::require_equal(all);
}

void cluster::compare_between_processes() {
  using record = replica_ledger::record;
  replicas_.restart_calls();
  std::vector<record> all;
  run([&](int i, device_context& device) {
    const operation op{"a check of replicas"};
    const device_group group = everyone(device.id());
    std::vector<record> mine = replicas_.take_records(i, device);
    const std::size_t own = mine.size();
    mine.resize(std::ranges::max(device.gather_on_host<std::size_t>(op, group, {&own, 1})));
    if (!mine.empty()) all = device.gather_on_host(op, group, std::span<const record>(mine));
  });
  replica_ledger::require_equal(all);
}

}  // namespace meshax::detail

#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include <meshax/runtime/device_context.hpp>
#include <meshax/runtime/device_threads.hpp>
#include <meshax/runtime/exchange.hpp>
#include <meshax/runtime/executor.hpp>
#include <meshax/runtime/replica_ledger.hpp>

namespace meshax::detail {

/// Throws a copy of `original` with a new message, if it is exactly one of the listed types.
template <class... Exceptions>
void rethrow_as_same_type(const std::exception& original, const std::string& message) {
  ((typeid(original) == typeid(Exceptions) ? throw Exceptions(message) : void()), ...);
}

/// Rethrows a device's exception with its type intact. A message can be extended only where we can build that type.
[[noreturn]] MESHAX_INLINE void rethrow_from_device(const std::exception_ptr& cause, int device);

MESHAX_INLINE std::string describe(const std::exception_ptr& cause);
MESHAX_INLINE device_options validated(device_options options);

/// A set of devices: all of them in this process, or one in each process.
class cluster {
 public:
  MESHAX_INLINE cluster(int size, int first_local, int local_size, const device_options& options);

  /// A forked child lets its parent's device be. It lacks the link's threads, and the peers would hear from it.
  MESHAX_INLINE ~cluster();

  /// Adds the next local device.
  MESHAX_INLINE void add(std::shared_ptr<device_backend> backend, std::unique_ptr<transport> link);

  int size() const { return size_; }
  int first_local() const { return first_local_; }
  int local_size() const { return threads_.size(); }
  bool all_local() const { return local_size() == size_; }
  const device_options& options() const { return options_; }
  device_threads& threads() { return threads_; }
  replica_ledger& replicas() { return replicas_; }
  int failed_device() const { return failed_device_.load(); }

  /// `hook` is called whenever a run fails.
  void on_failure(std::function<void()> hook) { on_failure_ = std::move(hook); }

  device_context& local(int i) const { return *locals_[i]; }

  MESHAX_INLINE int local_index(int id) const;
  device_group everyone(int id) const { return {everyone_, id}; }
  group_directory& groups() { return groups_; }

  /// Calls `body(local index, context)` on each local device's thread, with that device current.
  MESHAX_INLINE void run(function_ref<void(int, device_context&)> body);

  /// For a caller who may have waited for a stream without us. Throws a failure of the link that no run has thrown.
  MESHAX_INLINE void report_failure();

  /// Throws if the digests of replicas differ. It does nothing if there are none, or if there are other processes.
  void compare_local_replicas() {
    if (!replicas_.is_empty() && all_local()) compare_between_threads();
  }

  /// The same across processes too. Collective.
  void compare_replicas() { all_local() ? compare_local_replicas() : compare_between_processes(); }

 private:
  [[gnu::cold]] MESHAX_INLINE void compare_between_threads();
  [[gnu::cold]] MESHAX_INLINE void compare_between_processes();

  int size_;
  int first_local_;
  device_options options_;
  device_threads threads_;
  std::vector<std::unique_ptr<device_context>> locals_;
  replica_ledger replicas_;
  member_list everyone_;
  group_directory groups_;
  std::atomic<int> failed_device_ = -1;
  std::atomic<bool> link_failure_reported_ = false;
  int process_;  // that made them
  std::function<void()> on_failure_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/cluster.ipp>
#endif

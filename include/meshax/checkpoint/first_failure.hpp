#pragma once

// Files fail on one device at a time. The failure is held back until every process can hear of it, so that all of them
// throw together and the mesh stays usable.

#include <array>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// Every process's `mine`, in the order of their devices. Collective.
template <element T>
std::vector<T> gather_from_processes(cluster& devices, std::string_view call, const T& mine) {
  std::vector<T> all{mine};
  if (devices.all_local()) return all;
  devices.run([&](int /*i*/, device_context& device) {
    all = device.gather_on_host({call}, devices.everyone(device.id()), std::span(&mine, 1));
  });
  return all;
}

/// The first failure of this process's part of a collective call.
class first_failure {
 public:
  /// Any thread may call it.
  MESHAX_INLINE void attempt(function_ref<void()> work);

  MESHAX_INLINE void attempt_on_each(cluster& devices, function_ref<void(int, device_context&)> work);
  MESHAX_INLINE bool failed() const;

  /// Empty if nothing has failed.
  MESHAX_INLINE std::string message() const;

  /// Marks this process's failure as a mere result of another's.
  void blame_others() { follows_ = true; }

  /// Collective. Throws in every process if any has failed. Otherwise returns the first process's `value`.
  MESHAX_INLINE std::uint64_t agree(cluster& devices, std::string_view call, std::uint64_t value = 0) const;

 private:
  struct brief {
    std::uint64_t value;
    std::uint64_t blame;
  };
  using report = std::array<char, 1024>;

  std::uint64_t blame() const { return !failed() ? 0 : follows_ ? 1 : 2; }

  MESHAX_INLINE report describe() const;

  mutable std::mutex mutex_;
  std::exception_ptr cause_;
  bool follows_ = false;
};

/// Collective. Throws in every process unless all have the same `fingerprint` of `what`.
MESHAX_INLINE void require_same_everywhere(cluster& devices, std::string_view call, std::uint64_t fingerprint,
                                           std::string_view what);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/first_failure.ipp>
#endif

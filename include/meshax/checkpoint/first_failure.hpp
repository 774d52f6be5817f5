#pragma once

// Files fail on one device at a time. The failure is held back until every process can hear of it, so that all of them
// throw together and the mesh stays usable.

#include <algorithm>
#include <array>
#include <cstdint>
#include <exception>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// Every process's `mine`, in the order of their devices. Collective.
template <element T>
std::vector<T> gather_from_processes(cluster& devices, const operation& op, const T& mine) {
  std::vector<T> all{mine};
  if (devices.all_local()) return all;
  devices.run([&](int /*i*/, device_context& device) {
    all = device.gather_on_host(op, devices.everyone(device.id()), std::span(&mine, 1));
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

  /// One agreement. Throws in every process if any has failed. Otherwise returns every process's `mine`. Collective.
  template <element T = int>
  std::vector<T> agree(cluster& devices, const operation& op, const T& mine = {}) const {
    struct brief {
      T value;
      std::conditional_t<sizeof(T) % 8 == 0, std::int64_t, std::int32_t> blame;  // so that nothing is padded
    };
    const std::vector<brief> briefs = gather_from_processes(devices, op, brief{mine, blame()});
    const auto worst = std::ranges::max_element(briefs, {}, &brief::blame);
    if (worst->blame != 0) throw_everywhere(devices, op.name, worst - briefs.begin(), worst->blame == blame());
    std::vector<T> values;
    values.reserve(briefs.size());
    for (const brief& each : briefs) values.push_back(each.value);
    return values;
  }

 private:
  using report = std::array<char, 1024>;

  int blame() const { return !failed() ? 0 : follows_ ? 1 : 2; }

  MESHAX_INLINE report describe() const;
  [[noreturn]] MESHAX_INLINE void throw_everywhere(cluster& devices, std::string_view call, index_t culprit,
                                                   bool as_guilty) const;

  mutable std::mutex mutex_;
  std::exception_ptr cause_;
  bool follows_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/first_failure.ipp>
#endif

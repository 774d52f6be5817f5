#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/core/move_trail.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax {

/// One T for each local device, such as a table or a library handle. Each is built and destroyed on its device's
/// thread, with that device current, and destroyed only after the device's work. T need not be movable.
template <std::destructible T>
class per_device {
 public:
  /// Calls `make(device)` on every device at once.
  template <device_mesh Mesh, std::invocable<device<Mesh>&> Make>
  per_device(const Mesh& on, const Make& make) : per_device(detail::access::state(on).devices) {
    // NOLINTNEXTLINE(modernize-make-unique): make_unique would move the value.
    detail::for_each_device(on, [&](int i, device<Mesh>& self) { values_[i].reset(new T(make(self))); });
  }

  per_device(per_device&&) noexcept = default;
  per_device& operator=(per_device other) noexcept {
    std::swap(devices_, other.devices_);
    std::swap(values_, other.values_);
    trail_ = {};
    return *this;
  }

  ~per_device() {
    if (!devices_) return;
    try {
      devices_->run([&](int i, detail::device_context& context) {
        context.synchronize();
        values_[i].reset();
      });
    } catch (...) {
      // The devices have failed, or this is a body. What is left must still be released.
      for (int i = 0; i < devices_->local_size(); ++i) release(i);
    }
  }

  template <device_mesh Mesh>
  T& operator[](const device<Mesh>& self) {
    return *values_[index_of(self)];
  }
  template <device_mesh Mesh>
  const T& operator[](const device<Mesh>& self) const {
    return *values_[index_of(self)];
  }

  /// The value of a local device, by its number.
  T& operator[](int id) { return *values_[devices_->local_index(id)]; }
  const T& operator[](int id) const { return *values_[devices_->local_index(id)]; }

 private:
  friend detail::access;
  explicit per_device(std::shared_ptr<detail::cluster> devices)
      : devices_(std::move(devices)), values_(devices_->local_size()) {}

  void release(int i) noexcept {
    try {
      devices_->local(i).backend()->as_current([&] { values_[i].reset(); });
    } catch (const error&) {
      values_[i].reset();
    }
  }

  template <class Mesh>
  int index_of(const device<Mesh>& self) const {
    detail::require(detail::access::state(self).mesh.devices == devices_,
                    "this per_device value was built on other devices");
    detail::note_learnt<typename Mesh::axes_type>();
    return detail::access::state(self).context.id() - devices_->first_local();
  }

  std::shared_ptr<detail::cluster> devices_;
  std::vector<std::unique_ptr<T>> values_;
  detail::move_trail trail_;  // for checkpoint items
};

template <device_mesh Mesh, class Make>
per_device(const Mesh&, const Make&) -> per_device<std::invoke_result_t<const Make&, device<Mesh>&>>;

}  // namespace meshax

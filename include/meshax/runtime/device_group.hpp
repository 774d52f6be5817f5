#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include <meshax/core/mesh_shape.hpp>

namespace meshax::detail {

/// Device ids that never change. Copies share them, so a call's set-up does not grow with its group.
class member_list {
 public:
  MESHAX_INLINE member_list(std::vector<int> ids);
  member_list(std::initializer_list<int> ids) : member_list(std::vector<int>(ids)) {}

  std::size_t size() const { return roll_->ids.size(); }
  const int* begin() const { return roll_->ids.data(); }
  const int* end() const { return begin() + size(); }
  int operator[](std::size_t i) const { return roll_->ids[i]; }
  operator const std::vector<int>&() const { return roll_->ids; }

  std::uint64_t fingerprint() const { return roll_->fingerprint; }

  /// A copy whose own copies are counted apart, so that threads do not fight over one counter.
  MESHAX_INLINE member_list for_one_thread() const;

  friend bool operator==(const member_list& a, const member_list& b) {
    return a.roll_ == b.roll_ || a.roll_->ids == b.roll_->ids;
  }

 private:
  struct roll {
    std::vector<int> ids;
    std::uint64_t fingerprint = 0;
  };

  std::shared_ptr<const roll> roll_;
};

/// The devices that take part in a collective, in the collective's order.
struct device_group {
  member_list members;
  int me = 0;  // the caller's position in `members`

  int size() const { return static_cast<int>(members.size()); }
  std::uint64_t fingerprint() const { return members.fingerprint(); }
};

/// The groups along the axes of a set's meshes. Each is listed once, for all its members.
class group_directory {
 public:
  group_directory(int first_local, int local_size) : first_local_(first_local), by_device_(local_size) {}

  /// On that device's thread.
  const device_group& along(const mesh_shape& mesh, int device, const axis_list& over) {
    for (const entry& known : by_device_[device - first_local_]) {
      if (std::memcmp(&known.over, &over, sizeof(over)) == 0 && std::memcmp(&known.mesh, &mesh, sizeof(mesh)) == 0)
        return known.group;
    }
    return add(mesh, device, over);
  }

 private:
  struct entry {
    mesh_shape mesh;
    axis_list over;
    device_group group;
  };

  [[gnu::cold]] MESHAX_INLINE const device_group& add(const mesh_shape& mesh, int device, const axis_list& over);
  [[gnu::cold]] MESHAX_INLINE member_list shared_list(const mesh_shape& mesh, int device, const axis_list& over);

  int first_local_;
  std::vector<std::list<entry>> by_device_;
  std::mutex mutex_;  // guards shared_
  std::vector<entry> shared_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/device_group.ipp>
#endif

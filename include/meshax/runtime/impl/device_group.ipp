#pragma once

#include <utility>

#include <meshax/core/arithmetic.hpp>
#include <meshax/runtime/device_group.hpp>

namespace meshax::detail {

member_list::member_list(std::vector<int> ids) {
  std::uint64_t hash = 0;
  for (const int id : ids) hash = detail::fingerprint(hash, id);
  roll_ = std::make_shared<const roll>(roll{std::move(ids), hash});
}

member_list member_list::for_one_thread() const {
  struct alignas(128) keeper {
    std::shared_ptr<const roll> kept;
  };
  member_list copy = *this;
  copy.roll_ = std::shared_ptr<const roll>(std::make_shared<keeper>(keeper{roll_}), roll_.get());
  return copy;
}

const device_group& group_directory::add(const mesh_shape& mesh, int device, const axis_list& over) {
  std::list<entry>& mine = by_device_[device - first_local_];
  mine.push_back({mesh, over, {shared_list(mesh, device, over).for_one_thread(), mesh.index(device, over)}});
  return mine.back().group;
}

member_list group_directory::shared_list(const mesh_shape& mesh, int device, const axis_list& over) {
  const int leader = mesh.peer(device, over, 0);
  const std::lock_guard lock(mutex_);
  for (const entry& known : shared_) {
    if (known.group.members[0] == leader && known.over == over && known.mesh == mesh) return known.group.members;
  }
  std::vector<int> ids(mesh.size(over));
  for (int i = 0; i < std::ssize(ids); ++i) ids[i] = mesh.peer(device, over, i);
  shared_.push_back({mesh, over, {std::move(ids)}});
  return shared_.back().group.members;
}

}  // namespace meshax::detail

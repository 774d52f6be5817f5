#pragma once

#include <meshax/array/sharded_array.hpp>

namespace meshax::detail {

array_state::array_state(const mesh_state& on, const sharding& how)
    : mesh(on), cut(how), locals(on.devices->local_size()) {}
array_state::array_state(const array_state& other) = default;
array_state::array_state(array_state&& other) noexcept = default;
array_state& array_state::operator=(const array_state& other) = default;
array_state& array_state::operator=(array_state&& other) noexcept = default;
array_state::~array_state() = default;

cluster& array_state::devices() const {
  require(mesh.devices != nullptr, "the array was moved from");
  return *mesh.devices;
}

const placement& array_state::placed(std::string_view what) const {
  if (known) return *known;
  if (devices().all_local()) {
    return known.emplace(placement::of_blocks(cut, [&](int id) -> const dims& { return locals[id].shape; }, what));
  }
  return agree_on_placement(what);
}

const placement& array_state::agree_on_placement(std::string_view what) const {
  std::vector<dims> shapes;
  devices().run([&](int i, device_context& device) {
    shapes = device.gather_on_host({"agreeing on an array's shape"}, devices().everyone(device.id()),
                                   std::span(&locals[i].shape, 1));
  });
  return known.emplace(placement::of_blocks(cut, [&](int id) -> const dims& { return shapes[id]; }, what));
}

device_group one_copy_group(const sharding& cut, int device) {
  std::vector<int> members;
  int me = 0;
  for (int id = 0; id < cut.mesh.devices(); ++id) {
    if (id == device) me = static_cast<int>(members.size());
    if (cut.replica_id(id) == cut.replica_id(device)) members.push_back(id);
  }
  return {std::move(members), me};
}

}  // namespace meshax::detail

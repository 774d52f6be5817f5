#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/checkpoint/item.hpp>

namespace meshax {
namespace detail {

MESHAX_INLINE array_state restore_new(const stored_folder& from, const std::string& name, const data_type& type,
                                      array_state state, const ragged_lengths& lengths,
                                      const restore_options& options = {});

}  // namespace detail

/// A checkpoint to restore from: one of ours, Orbax's, Zarr or safetensors. No member is collective.
class checkpoint {
 public:
  /// Reads the manifest and no array.
  explicit checkpoint(const std::filesystem::path& path) : state_(path) {}

  std::filesystem::path path() const { return state_.path(); }

  /// Nothing unless meshax wrote the checkpoint, or it is a step of Orbax's.
  std::optional<index_t> step() const { return state_.step(); }

  /// If it is a delta, the step that it has the changes since.
  MESHAX_INLINE std::optional<index_t> base_step() const;

  MESHAX_INLINE std::map<std::string, std::string> metadata() const;
  MESHAX_INLINE std::vector<std::string> names() const;
  MESHAX_INLINE std::vector<index_t> extents(const std::string& name) const;

  /// Zarr's name for the array's elements, such as "float32".
  MESHAX_INLINE std::string data_type(const std::string& name) const;

 private:
  friend detail::access;
  explicit checkpoint(detail::stored_folder state) : state_(std::move(state)) {}

  detail::stored_folder state_;
};

/// A new array on any mesh. Without `lengths`, a ragged dimension gets its saved lengths back if it has as many
/// blocks as it had, and is cut evenly otherwise. Collective; blocks. If one process fails, all throw.
template <element T, partition_spec Spec, device_mesh Mesh, block_lengths... Lengths>
sharded_array<T, Spec, Mesh> restore(const Mesh& on, const checkpoint& saved, const std::string& name,
                                     const restore_options& options, const Lengths&... lengths) {
  return detail::access::make<sharded_array<T, Spec, Mesh>>(detail::restore_new(
      detail::access::state(saved), name, detail::data_type_of<T>(),
      {detail::access::state(on), detail::sharding_on<Spec>(on)}, detail::collect_lengths<Spec>(lengths...), options));
}

template <element T, partition_spec Spec, device_mesh Mesh, block_lengths... Lengths>
sharded_array<T, Spec, Mesh> restore(const Mesh& on, const checkpoint& saved, const std::string& name,
                                     const Lengths&... lengths) {
  return meshax::restore<T, Spec>(on, saved, name, restore_options{}, lengths...);
}

/// Overwrites existing arrays of the saved types and shapes, and replaces the contents of tables. A delta needs the
/// steps that it builds on beside it. Everything is read and verified first, so an error there leaves every item as it
/// was. Tables are then read again, and refuse use if that fails. Processes agree as often for a thousand items as for
/// one. Collective; blocks.
MESHAX_INLINE void restore(const checkpoint& saved, const checkpoint_items& items, const restore_options& options = {});

/// The same, but of a delta it reads only the changes, and makes them to the tables as they are. It throws, and changes
/// nothing, unless a restore or an earlier call has left them at the delta's base. Collective; blocks.
MESHAX_INLINE void apply_delta(const checkpoint& saved, const checkpoint_items& items,
                               const restore_options& options = {});

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/restore.ipp>
#endif

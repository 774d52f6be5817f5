#pragma once

// From named arrays to everything that a save will write. It touches no file.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <meshax/checkpoint/manifest.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>
#include <meshax/checkpoint/zarr/array_writer.hpp>
#include <meshax/core/tree/path.hpp>

namespace meshax::detail {

struct array_to_save {
  std::string name;
  data_type type;
  array_state state;  // already placed

  /// Of a tree's leaf, the steps from the root of its item; `name` is the item's, and then a dot before each of these.
  std::vector<tree_key> keys{};

  /// If `state` has no memory, one for each local device.
  std::vector<row_reader> readers{};

  array_writer writer(const array_plan& plan, int i, device_context& device) const {
    return {plan, device, state.locals[i], readers.empty() ? row_reader{} : readers[i]};
  }
};

/// A vector or a map in a tree.
struct tree_container {
  std::string name;
  std::vector<tree_key> keys;
  bool is_list = false;
  std::size_t size = 0;
};

struct save_list {
  std::vector<array_to_save> arrays;
  std::map<std::string, text_map> tables;
  std::vector<tree_container> containers{};
  std::optional<save_identity> base{};  // if any table has only its changes
};

struct save_plan {
  std::vector<array_plan> arrays;  // in the order of the list
  std::set<std::string> groups;    // the folders that names with slashes pass through, outer ones first
  manifest contents;               // but for the chunks' checksums
  manifest_draft manifest_file;
  std::string orbax_file;
  std::uint64_t fingerprint = 0;  // of all that processes must have in common
};

MESHAX_INLINE void check_save_options(const save_options& options);

/// Starts the array at the replica that has the least to write so far, and adds it to `loads`.
MESHAX_INLINE array_plan plan_array(const array_to_save& array, const save_options& options,
                                    std::vector<std::size_t>& loads);

MESHAX_INLINE manifest_array manifest_entry(const array_plan& plan);
MESHAX_INLINE std::uint64_t add_to_fingerprint(std::uint64_t hash, const array_plan& plan, int devices);

/// Refuses what xarray would: one name with two extents in a group.
MESHAX_INLINE void name_dimensions(save_plan& plan, const save_options& options);

MESHAX_INLINE save_plan plan_save(const save_list& list, index_t step, const save_options& options, int devices);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/save_plan.ipp>
#endif

#pragma once

// The Zarr arrays in a folder, found by walking it. A folder that is itself an array gives that its own name.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/array_catalog.hpp>

namespace meshax::detail {

MESHAX_INLINE bool names_chunk(std::string_view entry);

/// Whether it has the metadata of an array or a group, of either version.
MESHAX_INLINE bool is_zarr_node(const std::string& folder);

/// For a folder that has no metadata: whether it is an array that has lost it.
MESHAX_INLINE bool holds_chunks(const std::string& folder);

/// As open_zarr_array, for a name that a caller or a file gave. It must be a real folder within the store.
MESHAX_INLINE std::optional<stored_array> open_array_folder(const std::shared_ptr<const folder_store>& store,
                                                            const std::string& name);

class zarr_catalog final : public array_catalog {
 public:
  /// Throws if the folder holds no Zarr.
  explicit MESHAX_INLINE zarr_catalog(const std::string& path);

  MESHAX_INLINE std::vector<std::string> names() const override;
  MESHAX_INLINE std::optional<stored_array> find(const std::string& name) const override;

 private:
  enum class node { none, array, group };

  MESHAX_INLINE node node_at(const std::string& name) const;
  MESHAX_INLINE void find_arrays(const std::string& prefix, std::vector<std::string>& found) const;

  std::shared_ptr<const folder_store> store_;
  node top_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/zarr_catalog.ipp>
#endif

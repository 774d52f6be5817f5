#pragma once

// The Zarr arrays in a folder, found by walking it.

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/array_catalog.hpp>

namespace meshax::detail {

MESHAX_INLINE bool names_chunk(std::string_view entry);

/// For a folder that has no zarr.json: whether it is an array that has lost it.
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
  MESHAX_INLINE void find_arrays(const std::string& prefix, std::vector<std::string>& found) const;

  std::shared_ptr<const folder_store> store_;
  bool is_group_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/zarr_catalog.ipp>
#endif

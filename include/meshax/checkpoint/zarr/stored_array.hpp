#pragma once

#include <memory>
#include <optional>
#include <string>

#include <meshax/checkpoint/key_store.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

/// An array of any format, in Zarr's terms, and where its chunks lie.
struct stored_array : zarr_array {
  std::shared_ptr<const key_store> store;
  std::string folder;  // of its keys; empty for the top of the store
};

MESHAX_INLINE std::string key_in(const std::string& folder, const std::string& name);

/// Nothing if `folder` has no array's metadata.
MESHAX_INLINE std::optional<stored_array> open_zarr_array(const std::shared_ptr<const key_store>& store,
                                                          const std::string& folder);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/stored_array.ipp>
#endif

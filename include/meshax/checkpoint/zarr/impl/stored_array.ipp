#pragma once

#include <meshax/checkpoint/zarr/stored_array.hpp>

namespace meshax::detail {

std::string key_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : concat(folder, "/", name);
}

std::optional<stored_array> open_zarr_array(const std::shared_ptr<const key_store>& store, const std::string& folder) {
  const std::optional<stored_value> found = store->find(key_in(folder, "zarr.json"));
  if (!found) return std::nullopt;
  return stored_array{parse_zarr_array(found->text(max_array_metadata_bytes), found->where()), store, folder};
}

}  // namespace meshax::detail

#pragma once

#include <meshax/checkpoint/zarr/array_metadata_v2.hpp>
#include <meshax/checkpoint/zarr/stored_array.hpp>

namespace meshax::detail {

std::string key_in(const std::string& folder, const std::string& name) {
  return folder.empty() ? name : concat(folder, "/", name);
}

std::optional<stored_array> open_zarr_array(const std::shared_ptr<const key_store>& store, const std::string& folder) {
  if (const std::optional<stored_value> found = store->find(key_in(folder, "zarr.json"))) {
    return stored_array{parse_zarr_array(found->text(max_array_metadata_bytes), found->where()), store, folder};
  }
  const std::optional<stored_value> found = store->find(key_in(folder, ".zarray"));
  if (!found) return std::nullopt;
  const std::optional<stored_value> notes = store->find(key_in(folder, ".zattrs"));
  return stored_array{
      parse_zarr_v2_array(found->text(), found->where(), notes ? notes->text() : "{}", notes ? notes->where() : ""),
      store, folder};
}

}  // namespace meshax::detail

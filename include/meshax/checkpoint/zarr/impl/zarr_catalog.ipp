#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/staging.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

bool names_chunk(std::string_view entry) {
  if (entry.starts_with("c.")) entry.remove_prefix(2);
  return entry == "c" || (is_number(entry.substr(0, 1)) && entry.find_first_not_of("0123456789.") == entry.npos);
}

bool holds_chunks(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder), [&](const std::string& entry) {
    const std::string path = concat(folder, "/", entry);
    return names_chunk(entry) && (!is_folder(path) || (!path_exists(path + "/zarr.json") && holds_chunks(path)));
  });
}

std::optional<stored_array> open_array_folder(const std::shared_ptr<const folder_store>& store,
                                              const std::string& name) {
  check_name_stays_inside(name, store->where(""));
  if (!path_exists(store->where(name) + "/zarr.json")) store->reread(name);
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = name.find('/', slash + 1);
    const std::string folder = store->where(name.substr(0, slash));
    require(is_folder(folder) || !path_exists(folder), folder,
            " is a link or a file; an array must be a folder within the checkpoint");
  }
  return open_zarr_array(store, name);
}

zarr_catalog::zarr_catalog(const std::string& path)
    : store_(std::make_shared<const folder_store>(path)), is_group_(path_exists(path + "/zarr.json")) {
  require(is_group_ || !names().empty(), "there is no checkpoint at ", path,
          ": neither it nor a folder in it has a zarr.json");
}

std::vector<std::string> zarr_catalog::names() const {
  std::vector<std::string> found;
  find_arrays("", found);
  return found;
}

std::optional<stored_array> zarr_catalog::find(const std::string& name) const {
  std::optional<stored_array> array = open_array_folder(store_, name);
  require(array || std::ranges::count(names(), name) == 0, store_->where(name), "/zarr.json is missing");
  return array;
}

void zarr_catalog::find_arrays(const std::string& prefix, std::vector<std::string>& found) const {
  for (const std::string& entry : list_folder(store_->where(prefix))) {
    const std::string name = prefix + entry;
    if (entry == lost_and_found || !is_folder(store_->where(name))) continue;
    reread_folder(store_->where(name));
    const std::string where = store_->where(name) + "/zarr.json";
    const std::optional<std::string> text = read_metadata_file(where, max_array_metadata_bytes);
    if (!text) {
      if (entry.starts_with('.')) continue;
      if (holds_chunks(store_->where(name))) {
        found.push_back(name);
      } else if (is_group_) {
        find_arrays(name + "/", found);  // An inner group may have lost its zarr.json too.
      }
      continue;
    }
    const json document = parse_json(*text, where);
    if (json_field(document, where)["node_type"].text() == "array") {
      found.push_back(name);
    } else {
      find_arrays(name + "/", found);
    }
  }
}

}  // namespace meshax::detail

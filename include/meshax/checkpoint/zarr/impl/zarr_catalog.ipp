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

bool is_zarr_node(const std::string& folder) {
  return path_exists(folder + "/zarr.json") || path_exists(folder + "/.zarray") || path_exists(folder + "/.zgroup");
}

bool holds_chunks(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder), [&](const std::string& entry) {
    const std::string path = concat(folder, "/", entry);
    return names_chunk(entry) && (!is_folder(path) || (!is_zarr_node(path) && holds_chunks(path)));
  });
}

std::optional<stored_array> open_array_folder(const std::shared_ptr<const folder_store>& store,
                                              const std::string& name) {
  check_name_stays_inside(name, store->where(""));
  if (!is_zarr_node(store->where(name))) store->reread(name);
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = name.find('/', slash + 1);
    const std::string folder = store->where(name.substr(0, slash));
    require(is_folder(folder) || !path_exists(folder), folder,
            " is a link or a file; an array must be a folder within the checkpoint");
  }
  return open_zarr_array(store, name);
}

zarr_catalog::zarr_catalog(const std::string& path)
    : store_(std::make_shared<const folder_store>(path)), top_(node_at("")) {
  require(top_ != node::none || !names().empty(), "there is no checkpoint at ", path,
          ": it has no safetensors, and neither it nor a folder in it has a zarr.json or a .zarray");
}

std::vector<std::string> zarr_catalog::names() const {
  if (top_ == node::array) return {std::filesystem::path(store_->where("")).filename().native()};
  std::vector<std::string> found;
  find_arrays("", found);
  return found;
}

std::optional<stored_array> zarr_catalog::find(const std::string& name) const {
  if (top_ == node::array) return name.empty() || name == names()[0] ? open_zarr_array(store_, "") : std::nullopt;
  std::optional<stored_array> array = open_array_folder(store_, name);
  if (array || std::ranges::count(names(), name) == 0) return array;
  const bool version_2 = path_exists(store_->where(".zgroup")) || path_exists(store_->where(name + "/.zattrs"));
  fail(store_->where(name), version_2 ? "/.zarray" : "/zarr.json", " is missing");
}

zarr_catalog::node zarr_catalog::node_at(const std::string& name) const {
  if (const std::optional<stored_value> found = store_->find(key_in(name, "zarr.json"))) {
    const json document = parse_json(found->text(max_array_metadata_bytes), found->where());
    return json_field(document, found->where())["node_type"].text() == "group" ? node::group : node::array;
  }
  if (path_exists(store_->where(key_in(name, ".zarray")))) return node::array;
  return path_exists(store_->where(key_in(name, ".zgroup"))) ? node::group : node::none;
}

void zarr_catalog::find_arrays(const std::string& prefix, std::vector<std::string>& found) const {
  for (const std::string& entry : list_folder(store_->where(prefix))) {
    const std::string name = prefix + entry;
    if (entry == lost_and_found || !is_folder(store_->where(name))) continue;
    reread_folder(store_->where(name));
    try {
      const node kind = node_at(name);
      if (kind == node::none && entry.starts_with('.')) continue;
      if (kind == node::array || (kind == node::none && holds_chunks(store_->where(name)))) {
        found.push_back(name);
      } else if (kind == node::group || top_ == node::group) {
        find_arrays(name + "/", found);  // An inner group may have lost its metadata too.
      }
    } catch (const error&) {
      // Whoever asks for this name learns what is wrong, and its siblings still open.
      if (top_ == node::group || is_zarr_node(store_->where(name))) found.push_back(name);
    }
  }
}

}  // namespace meshax::detail

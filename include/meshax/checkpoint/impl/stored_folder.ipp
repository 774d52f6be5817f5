#pragma once

#include <algorithm>

#include <meshax/checkpoint/stored_folder.hpp>

namespace meshax::detail {

void refuse_other_formats(const std::string& folder) {
  require(!path_exists(folder + "/manifest.ocdbt"), folder,
          " is in the OCDBT format, which is not supported; restore it with Orbax, and save it again with "
          "PyTreeCheckpointHandler(use_ocdbt=False, use_zarr3=True)");
  require(path_exists(folder + "/zarr.json") || !(path_exists(folder + "/.zarray") || path_exists(folder + "/.zgroup")),
          folder, " is in the Zarr v2 format, which is not supported", how_to_convert,
          ", or save it again from Orbax with use_ocdbt=False, use_zarr3=True");
}

bool has_our_mark(const std::string& folder) {
  return read_metadata_file(folder + "/_METADATA").value_or("").find(our_mark) != std::string::npos;
}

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

stored_folder::stored_folder(const std::filesystem::path& given) : path_(checkpoint_path(given)) {
  reread_path(path_);
  std::error_code unreadable;
  require(std::filesystem::is_directory(path_, unreadable), "there is no checkpoint at ", path(),
          ": it is not a folder");
  require(!names_unfinished_save(path_.filename().native()) && !holds_unfinished_save(path()), path(),
          " is a save that has not finished");
  refuse_other_formats(path());
  const std::string root = path() + "/zarr.json";
  const std::optional<std::string> text = read_metadata_file(root);
  if (text) manifest_ = parse_manifest(*text, root);
  if (manifest_) return;
  require(!has_our_mark(path()), root, text ? " is damaged: it has lost its manifest" : " is missing");
  is_group_ = text.has_value();
  const std::string tree = path() + "/_METADATA";
  const std::optional<std::string> tree_text = read_metadata_file(tree);
  if (tree_text) orbax_ = parse_orbax_metadata(*tree_text, tree);
  if (is_group_) return;
  require(!names().empty(), "there is no checkpoint at ", path(), ": neither it nor a folder in it has a zarr.json");
  require(tree_text || !(path_exists(path() + "/_CHECKPOINT_METADATA") || path_exists(path() + "/_sharding")), tree,
          " is missing from this Orbax checkpoint");
}

const std::string& stored_folder::path() const { return path_.native(); }

std::string stored_folder::path_of(const std::string& name) const { return concat(path(), "/", name); }

std::vector<std::string> stored_folder::names() const {
  std::vector<std::string> found;
  if (!manifest_) {
    if (orbax_) found = orbax_->arrays;
    find_arrays("", found);
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
  } else {
    for (const auto& entry : manifest_->arrays) found.push_back(entry.first);
  }
  return found;
}

zarr_array stored_folder::describe(const std::string& name) const {
  check_name_stays_inside(name, path());
  if (manifest_ && !manifest_->arrays.contains(name)) fail_unknown(name);
  const std::string where = path_of(name) + "/zarr.json";
  if (!path_exists(where)) reread_path(path_of(name));
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = name.find('/', slash + 1);
    const std::string folder = path_of(name.substr(0, slash));
    require(is_folder(folder) || !path_exists(folder), folder,
            " is a link or a file; an array must be a folder within the checkpoint");
  }
  const std::optional<std::string> text = read_metadata_file(where, max_array_metadata_bytes);
  if (!text) {
    if (!manifest_) refuse_other_formats(path_of(name));
    require(std::ranges::count(names(), name) == 0, where, " is missing");
    fail_unknown(name);
  }
  zarr_array array = parse_zarr_array(*text, where);
  if (orbax_ && orbax_->complete) array.complete = true;
  if (!manifest_) return array;
  const manifest_array& promised = manifest_->arrays.at(name);
  require(array.type == promised.type && array.shape == promised.shape && array.chunk_shape == promised.chunk_shape &&
              array.codecs.crc32c && !array.shards,
          where, " is damaged: it does not match the manifest, which promises ", promised.type.name, " of shape ",
          promised.shape, " in chunks of ", promised.chunk_shape, " with checksums");
  const bool same_chunks =
      array.checksums ? promised.chunks_crc32c == array.checksums->checksum() : !promised.chunks_crc32c;
  require(
      same_chunks, where,
      " is damaged, or belongs to another array or checkpoint: it does not list the chunks that the manifest promises");
  array.complete = true;
  return array;
}

void stored_folder::find_arrays(const std::string& prefix, std::vector<std::string>& found) const {
  for (const std::string& entry : list_folder(path_of(prefix))) {
    const std::string name = prefix + entry;
    if (entry == lost_and_found || !is_folder(path_of(name))) continue;
    reread_folder(path_of(name));
    refuse_other_formats(path_of(name));
    const std::string where = path_of(name) + "/zarr.json";
    const std::optional<std::string> text = read_metadata_file(where, max_array_metadata_bytes);
    if (!text) {
      if (entry.starts_with('.')) continue;
      if (holds_chunks(path_of(name))) {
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

void stored_folder::fail_unknown(const std::string& name) const {
  constexpr std::size_t most_listed = 12;
  const std::vector<std::string> known = names();
  std::string list;
  for (std::size_t i = 0; i < std::min(known.size(), most_listed); ++i) {
    list += concat(i == 0 ? "" : ", ", in_quotes(known[i]));
  }
  fail(path(), " has no array ", in_quotes(name), "; it has ", known.empty() ? "none" : list,
       known.size() > most_listed ? concat(" and ", known.size() - most_listed, " more") : "");
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>

#include <meshax/checkpoint/orbax/orbax_catalog.hpp>
#include <meshax/checkpoint/orbax/orbax_steps.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>
#include <meshax/checkpoint/safetensors/safetensors_catalog.hpp>
#include <meshax/checkpoint/stored_folder.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

bool has_our_mark(const std::string& folder) {
  return read_metadata_file(folder + "/_METADATA").value_or("").find(our_mark) != std::string::npos;
}

stored_folder::stored_folder(const std::filesystem::path& given, std::optional<index_t> in_series)
    : path_(checkpoint_path(given)), foreign_step_(in_series) {
  reread_path(path_);
  std::error_code unreadable;
  if (std::filesystem::is_regular_file(path_, unreadable)) {
    foreign_ = open_safetensors_file(path_);
    return;
  }
  require(std::filesystem::is_directory(path_, unreadable), "there is no checkpoint at ", path(),
          ": it is neither a folder nor a file");
  require(!names_unfinished_save(path_.filename().native()) && !holds_unfinished_save(path()), path(),
          " is a save that has not finished");
  const std::string root = path() + "/zarr.json";
  const std::optional<std::string> text = read_metadata_file(root);
  if (text) manifest_ = parse_manifest(*text, root);
  if (manifest_) return;
  require(!has_our_mark(path()), root, text ? " is damaged: it has lost its manifest" : " is missing");
  // Other tools' folders may have Orbax's checkpoints among their own files.
  const bool of_orbax =
      in_series || path_exists(path() + "/_METADATA") || path_exists(path() + "/_CHECKPOINT_METADATA");
  if (!of_orbax && !is_zarr_node(path())) foreign_ = open_safetensors_folder(path_);
  if (foreign_) return;
  foreign_ = open_orbax(path());
  require(foreign_ || !in_series, path(), " is damaged: it is a step of Orbax's, but holds none of its files");
  if (foreign_ && !in_series) foreign_step_ = orbax_step_named(path_.filename().native());
  if (!foreign_) foreign_ = std::make_shared<const zarr_catalog>(path());
}

const std::string& stored_folder::path() const { return path_.native(); }

std::string stored_folder::path_of(const std::string& name) const { return concat(path(), "/", name); }

std::vector<std::string> stored_folder::names() const {
  std::vector<std::string> found;
  if (manifest_) {
    for (const auto& entry : manifest_->arrays) found.push_back(entry.first);
  } else {
    found = foreign_->names();
    std::sort(found.begin(), found.end());
  }
  return found;
}

std::vector<std::string> stored_folder::empty_containers() const {
  if (!manifest_) return foreign_->empty_containers();
  std::vector<std::string> found;
  found.reserve(manifest_->empty.size());
  for (const auto& entry : manifest_->empty) found.push_back(entry.first);
  return found;
}

stored_array stored_folder::describe(const std::string& name) const {
  if (manifest_) return describe_ours(name, *manifest_);
  std::optional<stored_array> array = foreign_->find(name);
  if (!array) fail_unknown(name);
  return std::move(*array);
}

stored_array stored_folder::describe_ours(const std::string& name, const manifest& contents) const {
  check_name_stays_inside(name, path());
  if (!contents.arrays.contains(name)) fail_unknown(name);
  const std::string where = path_of(name) + "/zarr.json";
  std::optional<stored_array> found =
      open_array_folder(std::make_shared<const folder_store>(path(), folder_store::links::anywhere), name);
  if (!found) fail(where, " is missing");
  stored_array array = std::move(*found);
  const manifest_array& promised = contents.arrays.at(name);
  require(array.type == promised.type && array.shape == promised.shape && array.chunk_shape == promised.chunk_shape &&
              array.has_our_codecs(),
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

void stored_folder::fail_unknown(const std::string& name) const {
  const std::string table = name.substr(0, name.rfind('.'));
  const bool has_changes = manifest_ && manifest_->tables.contains(table) &&
                           manifest_->arrays.contains(concat(table, changed_list, name.substr(table.size())));
  require(!has_changes, path(), " has no array ", in_quotes(name),
          ", since it is a delta with only the changes to the table ", in_quotes(table),
          "; restore the table, or take its arrays from a full save");
  constexpr std::size_t most_named = 12;
  const std::vector<std::string> known = names();
  std::string list;
  for (std::size_t i = 0; i < std::min(known.size(), most_named); ++i) {
    list += concat(i == 0 ? "" : ", ", in_quotes(known[i]));
  }
  fail(path(), " has no array ", in_quotes(name), "; it has ", known.empty() ? "none" : list,
       known.size() > most_named ? concat(" and ", known.size() - most_named, " more") : "");
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>
#include <utility>

#include <meshax/checkpoint/orbax/ocdbt_store.hpp>

namespace meshax::detail {

ocdbt_store::ocdbt_store(std::shared_ptr<const key_store> files, const std::vector<std::string>& top)
    : files_(std::move(files)) {
  const auto read_manifest = [&](const std::string& name) {
    return read_ocdbt_manifest(open_file(name, "the database's manifest"));
  };
  manifest_ = read_manifest("manifest.ocdbt");
  if (!manifest_.numbered) return;
  constexpr std::string_view stem = "manifest.";
  constexpr std::size_t digits = 16;
  std::string latest;
  for (const std::string& name : top) {
    const bool numbered = name.starts_with(stem) && name.size() == stem.size() + digits &&
                          name.find_first_not_of("0123456789abcdef", stem.size()) == std::string::npos;
    if (numbered) latest = std::max(latest, name);
  }
  require(!latest.empty(), files_->where("manifest.ocdbt"), " refers to numbered manifests, which are missing");
  const std::string uuid = manifest_.uuid;
  manifest_ = read_manifest(latest);
  require(manifest_.uuid == uuid && !manifest_.numbered, files_->where(latest), " is not a version of this database");
}

std::string ocdbt_store::where(const std::string& key) const { return concat(files_->where(key), " (an OCDBT key)"); }

std::optional<stored_value> ocdbt_store::find(const std::string& key) const {
  std::string_view rest = key;
  std::optional<ocdbt_place> place = manifest_.root;
  for (int height = manifest_.root_height; place; --height) {
    const std::shared_ptr<const ocdbt_node> node = node_at(*place, height);
    const std::optional<std::size_t> entry = node->find(rest);
    if (!entry) break;
    std::optional<ocdbt_place> next = node->place(*entry);
    std::string name = height == 0 ? concat(files_->where(key), " (in ", next ? next->path : place->path, ")") : "";
    if (!next) return node->inline_value(*entry, std::move(name));
    if (height == 0) return open_file(next->path, in_quotes(key)).part(std::move(name), next->offset, next->size);
    place = std::move(next);
  }
  return std::nullopt;
}

stored_value ocdbt_store::open_file(const std::string& path, const std::string& for_what) const {
  std::optional<stored_value> found = files_->find(path);
  if (found) return std::move(*found);
  files_->reread(path.substr(0, path.rfind('/') + 1));
  found = files_->find(path);
  if (!found) fail(files_->where(path), " is missing; it holds ", for_what);
  return std::move(*found);
}

std::shared_ptr<const ocdbt_node> ocdbt_store::node_at(const ocdbt_place& place, int height) const {
  // Room for the largest node that Orbax writes. It keeps most databases in one node of well under a megabyte.
  constexpr std::size_t most_cached_bytes = 2 * max_ocdbt_node_bytes;
  node_id id{place.path, place.base_bytes, place.offset, place.size, height};
  const std::lock_guard lock(mutex_);
  if (const auto found = cached_.find(id); found != cached_.end()) return found->second;
  const stored_value stored = open_file(place.path, "a node of the database's index")
                                  .part(concat("the node at offset ", place.offset, " of ", files_->where(place.path)),
                                        place.offset, place.size);
  auto node = std::make_shared<const ocdbt_node>(stored, height, place.path.substr(0, place.base_bytes));
  if (cached_bytes_ > most_cached_bytes) {
    cached_.clear();
    cached_bytes_ = 0;
  }
  cached_bytes_ += node->bytes();
  cached_.emplace(std::move(id), node);
  return node;
}

}  // namespace meshax::detail

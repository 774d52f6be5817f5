#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include <meshax/checkpoint/orbax/ocdbt_store.hpp>
#include <meshax/checkpoint/orbax/orbax_catalog.hpp>
#include <meshax/checkpoint/orbax/orbax_steps.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>
#include <meshax/checkpoint/staging.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

/// One tree: a folder with a _METADATA.
class orbax_tree_catalog final : public array_catalog {
 public:
  orbax_tree_catalog(const std::string& path, orbax_tree tree)
      : files_(std::make_shared<const folder_store>(path)), tree_(std::move(tree)) {
    // Orbax makes no database for a tree without arrays.
    const bool has_arrays =
        std::ranges::any_of(tree_.leaves, [](const auto& leaf) { return leaf.second.is == orbax_leaf::kind::array; });
    const std::vector<std::string> top = list_folder(path);
    const auto of_ocdbt = [](const std::string& name) { return name == "manifest.ocdbt"; };
    const auto of_process = [](const std::string& name) { return name.starts_with("ocdbt.process_"); };
    if (std::ranges::any_of(top, of_ocdbt) || (has_arrays && (tree_.ocdbt || std::ranges::any_of(top, of_process)))) {
      database_ = std::make_shared<const ocdbt_store>(files_, top);
    }
  }

  std::vector<std::string> names() const override {
    std::vector<std::string> found;
    for (const auto& [name, leaf] : tree_.leaves) {
      if (is_array(name, leaf)) found.push_back(name);
    }
    return found;
  }

  std::vector<std::string> empty_containers() const override {
    std::vector<std::string> found;
    for (const auto& [name, leaf] : tree_.leaves) {
      if (leaf.type == "List" || leaf.type == "Tuple" || leaf.type == "Dict") found.push_back(name);
    }
    return found;
  }

  dotted_paths paths() const override { return tree_.paths; }

  std::optional<stored_array> find(const std::string& name) const override {
    const auto entry = tree_.leaves.find(name);
    if (entry == tree_.leaves.end()) return std::nullopt;
    const orbax_leaf& leaf = entry->second;
    require(is_array(name, leaf), files_->where("_METADATA"), ": ", in_quotes(name), ", of type ", in_quotes(leaf.type),
            ", is not stored as an array");
    require(!leaf.ambiguous, files_->where("_METADATA"), ": two leaves of the tree have the name ", in_quotes(name),
            ", and Orbax has stored both in one place");
    std::optional<stored_array> array =
        database_ ? open_zarr_array(database_, folder_of(name)) : open_array_folder(files_, folder_of(name));
    if (!array) fail(store().where(metadata_key(name)), " is missing");
    array->complete = array->complete || tree_.complete;
    return array;
  }

 private:
  static std::string folder_of(const std::string& name) {
    return name.ends_with('/') ? name.substr(0, name.size() - 1) : name;
  }

  const key_store& store() const { return database_ ? *database_ : *files_; }

  std::string metadata_key(const std::string& name) const {
    return key_in(folder_of(name), tree_.zarr3 ? "zarr.json" : ".zarray");
  }

  bool is_array(const std::string& name, const orbax_leaf& leaf) const {
    return leaf.is == orbax_leaf::kind::array ||
           (leaf.is == orbax_leaf::kind::custom && store().find(metadata_key(name)).has_value());
  }

  std::shared_ptr<const folder_store> files_;
  std::shared_ptr<const key_store> database_;  // null if the arrays are plain files
  orbax_tree tree_;
};

/// Null if the folder has no trace of a tree.
inline std::shared_ptr<const array_catalog> open_orbax_tree(const std::string& path) {
  const std::optional<stored_value> stored = folder_store(path).find("_METADATA");
  std::optional<orbax_tree> tree = stored ? parse_orbax_metadata(stored->text(), stored->where()) : std::nullopt;
  if (tree) return std::make_shared<const orbax_tree_catalog>(path, std::move(*tree));
  for (const char* trace : {"/manifest.ocdbt", "/ocdbt.process_0", "/_sharding"}) {
    require(!path_exists(path + trace), path, "/_METADATA ",
            stored ? "is damaged: it lists no tree" : "is missing from this Orbax checkpoint");
  }
  return nullptr;
}

/// A step of a CheckpointManager, or any checkpoint of several items. Each item is a subfolder.
class orbax_items_catalog final : public array_catalog {
 public:
  orbax_items_catalog(std::string path, int depth) : path_(std::move(path)) {
    const std::map<std::string, bool> listed = orbax_items_of(path_);
    const auto lose = [&](const std::string& item, std::string_view how) {
      lost_.emplace(prefix_of(item), concat(path_, "/", item, how));
    };
    for (const auto& entry : listed) {
      if (!path_exists(concat(path_, "/", entry.first)) && entry.second) lose(entry.first, " is missing");
    }
    for (const std::string& item : list_folder(path_)) {
      const std::string inner = concat(path_, "/", item);
      const bool is_tree = listed.contains(item) && listed.at(item);
      if (!is_folder(inner)) {
        if (is_tree) lose(item, " is a link or a file; an item must be a folder within the checkpoint");
        continue;
      }
      if (item == lost_and_found || item.starts_with('.')) continue;
      require(!names_unfinished_save(item), inner, " is a save that has not finished");
      reread_folder(inner);
      std::shared_ptr<const array_catalog> opened = open_orbax_tree(inner);
      require(opened || !is_tree, inner, "/_METADATA is missing from this Orbax checkpoint");
      if (!opened && depth < max_orbax_item_depth)
        opened = std::make_shared<const orbax_items_catalog>(inner, depth + 1);
      if (opened) items_.emplace_back(prefix_of(item), std::move(opened));
    }
  }

  void require_an_item() const {
    if (!names().empty()) return;
    if (!lost_.empty()) fail(lost_.begin()->second);
    fail("there are no arrays in the Orbax checkpoint ", path_, ": ", path_,
         "/_METADATA is missing, and no item in it has a tree of arrays");
  }

  std::vector<std::string> names() const override { return of_all_items(&array_catalog::names); }
  std::vector<std::string> empty_containers() const override { return of_all_items(&array_catalog::empty_containers); }

  dotted_paths paths() const override {
    dotted_paths found;
    for (const auto& [prefix, item] : items_) {
      for (auto& [name, keys] : item->paths()) found.emplace(prefix + name, std::move(keys));
    }
    return found;
  }

  std::optional<stored_array> find(const std::string& name) const override {
    std::optional<stored_array> found;
    for (const auto& [prefix, item] : items_) {
      std::optional<stored_array> array =
          name.starts_with(prefix) ? item->find(name.substr(prefix.size())) : std::nullopt;
      require(!array || !found, path_, ": two items have an array ", in_quotes(name), "; open the folder of one");
      if (array) found = std::move(array);
    }
    for (const auto& [prefix, cause] : lost_) require(found || !name.starts_with(prefix), cause);
    return found;
  }

 private:
  std::vector<std::string> of_all_items(std::vector<std::string> (array_catalog::*list)() const) const {
    std::vector<std::string> found;
    for (const auto& [prefix, item] : items_) {
      for (const std::string& name : (*item.*list)()) found.push_back(prefix + name);
    }
    return found;
  }

  /// Orbax has these names for a tree that was given none.
  static std::string prefix_of(const std::string& item) {
    return item == "default" || item == "pytree" ? std::string() : item + ".";
  }

  std::string path_;
  std::vector<std::pair<std::string, std::shared_ptr<const array_catalog>>> items_;  // with their names' prefixes
  std::map<std::string, std::string> lost_;                                          // the same, with the errors
};

std::shared_ptr<const array_catalog> open_orbax(const std::string& path) {
  require(!orbax_save_unfinished(path), path, " is a save that has not finished");
  if (std::shared_ptr<const array_catalog> tree = open_orbax_tree(path)) return tree;
  if (holds_orbax_items(path)) {
    auto items = std::make_shared<const orbax_items_catalog>(path, 1);
    items->require_an_item();
    return items;
  }
  if (is_zarr_node(path)) return nullptr;
  const std::map<index_t, std::string> steps = orbax_steps_in(path);
  if (steps.empty()) return nullptr;
  fail(path,
       " is not one checkpoint, but a series of Orbax's; open it with checkpoint_series, or name a step, such as ",
       path, "/", steps.rbegin()->second);
}

}  // namespace meshax::detail

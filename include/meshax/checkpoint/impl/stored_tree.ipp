#pragma once

#include <algorithm>
#include <charconv>
#include <span>

#include <meshax/checkpoint/stored_tree.hpp>

namespace meshax::detail {

inline std::span<const std::string> names_below(const std::vector<std::string>& sorted, const std::string& name) {
  if (name.empty()) return sorted;
  // The slash is the character after the dot.
  return {std::ranges::lower_bound(sorted, concat(name, ".")), std::ranges::lower_bound(sorted, concat(name, "/"))};
}

/// No UTF-8 text has it.
inline constexpr char inner_dot = '\xff';

inline std::string spelling_of(std::string key) {
  std::ranges::replace(key, '.', inner_dot);
  return key;
}

stored_tree::stored_tree(const stored_folder& from)
    : path_(from.path()), arrays_(from.names()), leaves_(from.empty_containers()) {
  leaves_.insert(leaves_.end(), arrays_.begin(), arrays_.end());
  std::ranges::sort(leaves_);
  for (const auto& [name, keys] : from.paths()) {
    // An array's own key may be split, so that a flat map of weights restores as a nested tree.
    const bool is_array = std::ranges::binary_search(arrays_, name);
    std::string tail;
    for (std::size_t k = 0; k < keys.size(); ++k)
      tail += concat(k == 0 ? "" : ".", is_array && k + 1 == keys.size() ? keys[k] : spelling_of(keys[k]));
    require(tail.size() <= name.size(), path_, " is damaged: the keys of ", in_quotes(name), " do not end its name");
    spellings_[name] = name.substr(0, name.size() - tail.size()) + tail;
  }
}

bool stored_tree::is_empty(const std::string& name) const {
  return std::ranges::binary_search(leaves_, name) && !std::ranges::binary_search(arrays_, name);
}

std::vector<std::string> stored_tree::keys_of(const std::string& name, const std::vector<tree_key>& path,
                                              children kind) const {
  const std::size_t start = name.empty() ? 0 : name.size() + 1;
  std::string head_end;
  for (const tree_key& key : path) head_end += concat(spelling_of(key.text), ".");
  if (head_end.size() < start) head_end = concat(".", head_end);
  std::vector<std::string> keys;
  for (const std::string& leaf : names_below(kind == children::maybe_empty ? leaves_ : arrays_, name)) {
    const std::string_view spelling = spelled(leaf);
    if (!spelling.substr(0, start).ends_with(head_end)) continue;
    keys.push_back(
        leaf.substr(start, (kind == children::arrays ? std::string::npos : spelling.find('.', start)) - start));
  }
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

std::size_t stored_tree::length_of(const std::string& name, const std::vector<tree_key>& path, children kind) const {
  std::size_t length = 0;
  for (const std::string& key : keys_of(name, path, std::max(kind, children::with_arrays))) {
    std::size_t index = 0;
    std::from_chars(key.data(), key.data() + key.size(), index);
    if (concat(index) != key) continue;
    require(index < max_list_length, "restore: ", in_quotes(name), " in ", path_, " has the index ", key,
            ", over the limit of ", max_list_length, " elements for a list; restore it into a map");
    length = std::max(length, index + 1);
  }
  return length;
}

long long stored_tree::number_in(const std::string& name, const std::string& key) const {
  long long number = 0;
  std::from_chars(key.data(), key.data() + key.size(), number);
  require(concat(number) == key, "restore: ", in_quotes(name), " in ", path_, " has the key ", in_quotes(key),
          ", but the map to restore it into has numbers for keys");
  return number;
}

void stored_tree::require_no_longer(const std::string& name, const std::vector<tree_key>& path,
                                    std::size_t length) const {
  // A format without a record of keys may still hold a list under a key with a dot.
  const std::size_t saved = length_of(name, spellings_.empty() ? std::vector<tree_key>{} : path, children::with_arrays);
  require(saved <= length, "restore: ", path_, " has ", in_quotes(concat(name, name.empty() ? "" : ".", saved - 1)),
          ", but the list to restore it into ends before that; restore<Tree>(mesh, saved, name) makes a tree of the "
          "saved lengths");
}

void stored_tree::require_all_taken(const std::string& root, std::size_t taken, const std::string& empty) const {
  const auto is_below = [&](const std::string& leaf) { return root.empty() || spelled(leaf)[root.size()] == '.'; };
  const auto saved = static_cast<std::size_t>(std::ranges::count_if(names_below(arrays_, root), is_below));
  require(taken > 0 && taken == saved, "restore: ", path_, " has no array under ", in_quotes(empty),
          spellings_.empty() ? "" : "; some of its keys have dots, and those restore only whole, as keys of a map");
}

const std::string& stored_tree::spelled(const std::string& leaf) const {
  const auto found = spellings_.find(leaf);
  return found == spellings_.end() ? leaf : found->second;
}

}  // namespace meshax::detail

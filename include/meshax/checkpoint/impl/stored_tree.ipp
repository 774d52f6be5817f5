#pragma once

#include <algorithm>
#include <charconv>

#include <meshax/checkpoint/stored_tree.hpp>

namespace meshax::detail {

std::span<const std::string> stored_tree::below(const std::string& name) const {
  if (name.empty()) return names_;
  // The slash is the character after the dot.
  return {std::lower_bound(names_.begin(), names_.end(), concat(name, ".")),
          std::lower_bound(names_.begin(), names_.end(), concat(name, "/"))};
}

bool stored_tree::has(const std::string& name) const {
  return std::binary_search(names_.begin(), names_.end(), name) || !below(name).empty();
}

std::vector<std::string> stored_tree::keys_of(const std::string& name, bool of_arrays) const {
  const std::size_t start = name.empty() ? 0 : name.size() + 1;
  std::vector<std::string> keys;
  for (const std::string& array : below(name)) {
    const std::string key = array.substr(start, (of_arrays ? std::string::npos : array.find('.', start)) - start);
    if (keys.empty() || keys.back() != key) keys.push_back(key);
  }
  return keys;
}

long long stored_tree::number_in(const std::string& name, const std::string& key) const {
  long long number = 0;
  std::from_chars(key.data(), key.data() + key.size(), number);
  require(concat(number) == key, "restore: ", in_quotes(name), " in ", path_, " has the key ", in_quotes(key),
          ", but the map to restore it into has numbers for keys");
  return number;
}

void stored_tree::require_none_of(const std::vector<std::string>& ends) const {
  for (const std::string& end : ends) {
    require(!has(end), "restore: ", path_, " has ", in_quotes(end), ", but the list to restore it into ends before ",
            "that; restore<Tree>(mesh, saved, name) makes a tree of the saved lengths");
  }
}

void stored_tree::require_all_taken(const std::string& root, std::size_t taken, const std::string& empty) const {
  require(taken > 0 && taken == below(root).size(), "restore: ", path_, " has no array under ", in_quotes(empty));
}

}  // namespace meshax::detail

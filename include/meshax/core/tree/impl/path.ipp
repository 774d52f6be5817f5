#pragma once

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/error.hpp>
#include <meshax/core/tree/path.hpp>

namespace meshax::detail {

std::string_view tree_path::call() const { return parent == nullptr ? name : parent->call(); }

std::vector<tree_key> tree_path::keys() const {
  if (parent == nullptr) return {};
  std::vector<tree_key> all = parent->keys();
  all.push_back({kind == step::name ? std::string(name) : concat(number), kind == step::index});
  return all;
}

std::uint64_t tree_path::fingerprint() const {
  if (parent == nullptr) return 0;
  return detail::fingerprint(parent->fingerprint(), kind,
                             kind == step::name ? std::hash<std::string_view>{}(name) : std::uint64_t(number));
}

std::string to_string(const tree_path& path) {
  std::string text;
  for (const tree_key& key : path.keys()) text += concat(".", key.text);
  return text.empty() ? "the root" : text.substr(1);
}

}  // namespace meshax::detail

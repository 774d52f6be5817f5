#pragma once

// Where a leaf lies in a tree.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// One step from a node to a child.
struct tree_key {
  std::string text;
  bool is_index = false;  // into a list or a tuple, and not a member's name or a map's key
};

inline bool has_dot(std::string_view key) { return key.find('.') != std::string_view::npos; }

/// A step, and those before it, which live further up the stack. The root's `name` is that of the call.
struct tree_path {
  enum class step { index, name, number };

  std::string_view name;
  const tree_path* parent = nullptr;
  step kind = step::name;
  index_t number = 0;

  tree_path at_index(std::size_t i) const { return {{}, this, step::index, static_cast<index_t>(i)}; }
  tree_path at_name(std::string_view text) const { return {text, this}; }
  tree_path at_number(index_t key) const { return {{}, this, step::number, key}; }

  MESHAX_INLINE std::string_view call() const;

  /// The outermost first.
  MESHAX_INLINE std::vector<tree_key> keys() const;

  /// Of the keys, and equal in every process.
  MESHAX_INLINE std::uint64_t fingerprint() const;
};

/// "layers.2.w", or "the root".
MESHAX_INLINE std::string to_string(const tree_path& path);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/tree/impl/path.ipp>
#endif

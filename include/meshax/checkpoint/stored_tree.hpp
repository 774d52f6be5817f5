#pragma once

// A checkpoint's names as a tree, whose keys are joined with dots.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <meshax/checkpoint/stored_folder.hpp>

namespace meshax::detail {

class stored_tree {
 public:
  explicit stored_tree(const stored_folder& from) : path_(from.path()), names_(from.names()) {}

  /// Whether there is an array or a subtree of that name.
  MESHAX_INLINE bool has(const std::string& name) const;

  /// The keys of a map. If it holds arrays, they may have dots.
  MESHAX_INLINE std::vector<std::string> keys_of(const std::string& name, bool of_arrays) const;

  MESHAX_INLINE long long number_in(const std::string& name, const std::string& key) const;

  /// A list that is shorter than the saved one would lose the rest.
  MESHAX_INLINE void require_none_of(const std::vector<std::string>& ends) const;

  /// A list or a map that has no arrays here may have been empty, but only if the tree has taken all that there is.
  MESHAX_INLINE void require_all_taken(const std::string& root, std::size_t taken, const std::string& empty) const;

 private:
  MESHAX_INLINE std::span<const std::string> below(const std::string& name) const;

  std::string path_;
  std::vector<std::string> names_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/stored_tree.ipp>
#endif

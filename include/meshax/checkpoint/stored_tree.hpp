#pragma once

// A checkpoint's names as a tree, whose keys are joined with dots.

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <meshax/checkpoint/stored_folder.hpp>
#include <meshax/core/tree/path.hpp>

namespace meshax::detail {

class stored_tree {
 public:
  /// What the elements of a list or a map are.
  enum class children { arrays, with_arrays, maybe_empty };

  explicit MESHAX_INLINE stored_tree(const stored_folder& from);

  /// Whether a list or a map of that name was saved empty.
  MESHAX_INLINE bool is_empty(const std::string& name) const;

  /// The keys of a map, whose name ends with `path`. A dot ends a key, unless the map holds arrays or the checkpoint
  /// records that the key had it.
  MESHAX_INLINE std::vector<std::string> keys_of(const std::string& name, const std::vector<tree_key>& path,
                                                 children kind) const;

  /// Up to a list's last element, past any gap, such as a None of Python's leaves.
  MESHAX_INLINE std::size_t length_of(const std::string& name, const std::vector<tree_key>& path, children kind) const;

  MESHAX_INLINE long long number_in(const std::string& name, const std::string& key) const;

  /// A list that is shorter than the saved one would lose the rest.
  MESHAX_INLINE void require_no_longer(const std::string& name, const std::vector<tree_key>& path,
                                       std::size_t length) const;

  /// A format may not record an empty list or map. It may have had one if the tree has taken all that there is.
  MESHAX_INLINE void require_all_taken(const std::string& root, std::size_t taken, const std::string& empty) const;

 private:
  MESHAX_INLINE const std::string& spelled(const std::string& leaf) const;

  std::string path_;
  std::vector<std::string> arrays_;               // sorted, as the next is
  std::vector<std::string> leaves_;               // also the empty containers
  std::map<std::string, std::string> spellings_;  // of the names with dots inside keys, which are inner_dots there
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/stored_tree.ipp>
#endif

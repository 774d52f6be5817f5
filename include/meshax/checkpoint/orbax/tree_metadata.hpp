#pragma once

// Orbax's _METADATA, which lets it restore a checkpoint of ours, and tells us what one of its own should hold.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/array_catalog.hpp>
#include <meshax/checkpoint/limits.hpp>
#include <meshax/core/tree/path.hpp>

namespace meshax::detail {

/// Says that a checkpoint is ours even if its manifest is lost.
inline constexpr std::string_view our_mark = R"("custom_metadata":{"meshax":)";

/// For each name, the keys that end it if it lies in a tree.
using leaf_keys = std::map<std::string, std::vector<tree_key>>;

/// The leaves are arrays, but for those that have the type of a container in `empty`.
MESHAX_INLINE std::string orbax_metadata_text(const leaf_keys& leaves,
                                              const std::map<std::string, std::string>& empty = {});

struct orbax_leaf {
  enum class kind { array, other, custom };  // a type with a handler of its own may be stored as an array

  kind is = kind::array;
  std::string type;
  bool ambiguous = false;  // {"a.b": x} and {"a": {"b": y}} overwrite each other
};

struct orbax_tree {
  std::map<std::string, orbax_leaf> leaves;  // by their keys, joined with dots
  dotted_paths paths;
  bool complete = false;  // every chunk was written
  bool ocdbt = false;
  bool zarr3 = false;
};

/// Nothing for a file of this name that lists no tree.
MESHAX_INLINE std::optional<orbax_tree> parse_orbax_metadata(std::string_view text, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/tree_metadata.ipp>
#endif

#pragma once

// Orbax's _METADATA, which lets it restore a checkpoint of ours, and tells us what one of its own should hold.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/manifest.hpp>

namespace meshax::detail {

/// Orbax joins the keys of a tree with dots. A name that would nest inside another array stays one key.
MESHAX_INLINE std::vector<std::string> orbax_keys(const std::string& name, const manifest& contents);

/// Says that a checkpoint is ours even if its manifest is lost.
inline constexpr std::string_view our_mark = R"("custom_metadata":{"meshax":)";

/// Names that we save need no escapes.
MESHAX_INLINE std::string orbax_metadata_text(const manifest& contents);

struct orbax_tree {
  std::vector<std::string> arrays;
  bool complete = false;  // every chunk was written
};

/// Nothing for a file of this name that lists no tree.
MESHAX_INLINE std::optional<orbax_tree> parse_orbax_metadata(std::string_view text, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/tree_metadata.ipp>
#endif

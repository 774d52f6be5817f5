#pragma once

// The folders of Orbax's CheckpointManager: a root that holds steps, and steps that hold items.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <meshax/checkpoint/file.hpp>

namespace meshax::detail {

/// The number of a step whose name is all digits.
MESHAX_INLINE std::optional<index_t> orbax_step_named(std::string_view name);

/// Where Orbax cannot rename a folder, as in an object store, a save has its final name from the start.
MESHAX_INLINE bool orbax_save_unfinished(const std::string& path);

/// The items that the step's _CHECKPOINT_METADATA lists, and for each, whether it is known to be a tree.
MESHAX_INLINE std::map<std::string, bool> orbax_items_of(const std::string& path);

/// Whether Orbax's trees are in the folder's subfolders, and not in itself.
MESHAX_INLINE bool holds_orbax_items(const std::string& path);

/// The names of the finished steps, damaged ones too. Throws if they are of more than one run.
MESHAX_INLINE std::map<index_t, std::string> orbax_steps_in(const std::string& root);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/orbax_steps.ipp>
#endif

#pragma once

// The steps in a series' folder: which there are, and which may be deleted.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/stored_folder.hpp>

namespace meshax::detail {

MESHAX_INLINE std::string step_name(index_t step);
MESHAX_INLINE std::optional<index_t> step_named(std::string_view name);

/// The N of every `step_N`, whatever it is, from the highest down.
MESHAX_INLINE std::vector<index_t> numbered_entries(const std::filesystem::path& folder);

enum class step_kind {
  none,     // a file, an unfinished save, or a folder with no trace of a checkpoint
  ours,     // also a damaged one or a broken link, so that a run does not quietly resume from an older one
  foreign,  // another tool's checkpoint
};

MESHAX_INLINE step_kind kind_of_step(const std::string& path);

/// The names of the steps if the series is Orbax's: if it has some of theirs, and none of ours.
MESHAX_INLINE std::map<index_t, std::string> orbax_series(const std::filesystem::path& folder);

MESHAX_INLINE void refuse_orbax_series(const std::filesystem::path& folder, std::string_view refusal);

/// Nothing unless a checkpoint of ours opens there.
MESHAX_INLINE std::optional<manifest> try_manifest(const std::filesystem::path& path);

/// Whether a save wrote everything below `prefix`, which is empty or ends with a slash.
MESHAX_INLINE bool holds_only_ours(const std::string& root, const std::string& prefix, const manifest& contents);

/// A link, and a checkpoint that does not open or was moved here from another step, is neither counted nor deleted.
/// Nor is a step deleted that one which stays builds on. Deltas go before their bases, so a crash breaks no chain.
MESHAX_INLINE void remove_old_steps(const std::filesystem::path& folder, int keep, index_t just_saved);

/// What remove_old_steps would not delete is renamed instead.
MESHAX_INLINE void remove_later_steps(const std::filesystem::path& folder, index_t last_kept);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/series_steps.ipp>
#endif

#pragma once

// A checkpoint is written in a hidden folder beside its path, and appears there in one rename.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>

#include <meshax/checkpoint/file.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

inline constexpr std::string_view partial_prefix = ".meshax-partial-";

/// Whether a folder of this name is a save in progress, ours or Orbax's.
inline bool names_unfinished_save(std::string_view name) {
  return name.starts_with(partial_prefix) || name.find(".orbax-checkpoint-tmp") != std::string_view::npos;
}

inline std::uint64_t fresh_token() {
  std::random_device source;
  return (std::uint64_t{source()} << 32) | source();
}

/// The folder in which one attempt to save `target` is written.
class staging_folder {
 public:
  MESHAX_INLINE staging_folder(std::filesystem::path target, std::uint64_t token);
  MESHAX_INLINE const std::string& path() const;

  /// The result holds a lock, which tells sweep that the attempt is alive.
  [[nodiscard]] MESHAX_INLINE file create() const;

  /// Everything below the folder is durable by now.
  MESHAX_INLINE void publish() const;

  /// Renames before it deletes, so that a writer that is still alive fails instead of publishing what is left. Says
  /// whether this call was the one that ended the attempt.
  MESHAX_INLINE bool discard() const;

  /// Deletes the published checkpoint. It vanishes whole, and durably, before any of its files does.
  MESHAX_INLINE void retire() const;

  // A background thread cannot use the devices' links, so processes tell the first one through the folder itself.

  void report_done(int device) const { file::create(marker(device)); }

  MESHAX_INLINE void await_others(int devices, std::chrono::milliseconds allowed) const;

 private:
  MESHAX_INLINE std::string marker(int device) const;

  std::filesystem::path target_;
  std::string path_;
};

inline bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Deletes what dead processes left in `parent` of their attempts at the names that `wanted` accepts.
template <class Wanted>
void sweep_partial_saves(const std::filesystem::path& parent, const Wanted& wanted) {
  for (const std::string& entry : list_folder(parent)) {
    if (!entry.starts_with(partial_prefix)) continue;
    std::string_view name = std::string_view(entry).substr(partial_prefix.size());
    const bool trash = name.ends_with(".trash");
    if (trash) name.remove_suffix(6);
    const std::size_t dash = name.rfind('-');
    if (dash == std::string_view::npos || !is_number(name.substr(dash + 1)) || !wanted(name.substr(0, dash))) continue;
    const std::string path = parent / entry;
    const std::string doomed = trash ? path : path + ".trash";
    try {
      if (!is_folder(path) || !file::folder(path).try_lock()) continue;
    } catch (const error&) {
      continue;  // It is gone already, or another user's.
    }
    std::error_code left_for_next_time;
    if (trash || std::rename(path.c_str(), doomed.c_str()) == 0)
      std::filesystem::remove_all(doomed, left_for_next_time);
  }
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/staging.ipp>
#endif

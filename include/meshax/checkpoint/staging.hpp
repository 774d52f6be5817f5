#pragma once

// A checkpoint is written in a hidden folder beside its path, and appears there in one rename. A folder that exists
// may be a mount point, which no rename can replace. So there the hidden folder lies inside, its contents move up, and
// the rename that counts is that of the file which lists them.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <meshax/checkpoint/file.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

inline constexpr std::string_view partial_prefix = ".meshax-partial-";

inline constexpr std::string_view attempt_lock = "/.lock";

inline constexpr std::string_view safetensors_model = "model.safetensors";
inline constexpr std::string_view safetensors_index = "model.safetensors.index.json";

/// Even a new file system has this at its top.
inline constexpr std::string_view lost_and_found = "lost+found";

/// Whether a folder of this name is a save in progress, ours or Orbax's.
inline bool names_unfinished_save(std::string_view name) {
  return name.starts_with(partial_prefix) || name.find(".orbax-checkpoint-tmp") != std::string_view::npos;
}

inline bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// For the name of a hidden folder of ours, the name that it is to get. That is empty if it lies inside its target.
MESHAX_INLINE std::optional<std::string_view> attempted_name(std::string_view entry);

/// The file that lists what a save has put in this folder. Empty if there is none.
MESHAX_INLINE std::string listing_file(const std::string& folder);

/// Whether a save into this existing folder has begun and not finished.
MESHAX_INLINE bool holds_unfinished_save(const std::string& folder);

inline std::uint64_t fresh_token() {
  std::random_device source;
  return (std::uint64_t{source()} << 32) | source();
}

/// The folder in which one attempt to save `target` is written.
class staging_folder {
 public:
  MESHAX_INLINE staging_folder(std::filesystem::path target, std::uint64_t token, bool inside = false,
                               std::string_view call = "save_checkpoint");
  MESHAX_INLINE const std::string& path() const;

  /// Also takes the locks that tell sweep that the attempt is alive.
  MESHAX_INLINE void create();

  /// Everything below the folder is durable by now.
  MESHAX_INLINE void publish();

  /// The same for a target that is one file, which has this name in the folder.
  MESHAX_INLINE void publish_file(std::string_view name);

  /// Renames before it deletes, so that a writer that is still alive fails instead of publishing what is left. Says
  /// whether this call was the one that ended the attempt.
  MESHAX_INLINE bool discard();

  /// Deletes the published checkpoint, unless it is a mount point. It vanishes whole, and durably, before any of its
  /// files does.
  MESHAX_INLINE void retire();

  // A background thread cannot use the devices' links, so processes tell the first one through the folder itself.

  MESHAX_INLINE void report_done(int device, const std::vector<std::uint32_t>& checksums) const;

  /// Fills in the reports of device 1 and those after it.
  MESHAX_INLINE void await_others(std::vector<std::vector<std::uint32_t>>& checksums,
                                  std::chrono::milliseconds allowed) const;

 private:
  MESHAX_INLINE void require_absent(const std::filesystem::path& path) const;
  MESHAX_INLINE void move_contents_up();
  MESHAX_INLINE std::string marker(int device) const;

  std::filesystem::path target_;
  bool inside_;
  std::string_view call_;
  std::string path_;

  // Over NFS, only the lock of a file reaches other machines. The folder's covers the rename, when that file is gone.
  std::unique_ptr<file> folder_lock_;
  std::unique_ptr<file> file_lock_;
};

/// Whether a process holds either lock of the attempt in this folder.
MESHAX_INLINE bool attempt_is_alive(const std::string& path);

/// Deletes an attempt that has ended. If it was moving its contents up, they go too.
MESHAX_INLINE void remove_attempt(const std::filesystem::path& trash);

/// Deletes what dead processes left in `parent` of their attempts at the names that `wanted` accepts.
MESHAX_INLINE void sweep_partial_saves(const std::filesystem::path& parent,
                                       function_ref<bool(std::string_view)> wanted);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/staging.ipp>
#endif

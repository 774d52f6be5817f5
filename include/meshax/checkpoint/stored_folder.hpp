#pragma once

// What a folder holds: a checkpoint of ours, a Zarr v3 group, or an Orbax checkpoint.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/file.hpp>
#include <meshax/checkpoint/manifest.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

MESHAX_INLINE void refuse_other_formats(const std::string& folder);
MESHAX_INLINE bool has_our_mark(const std::string& folder);
MESHAX_INLINE bool names_chunk(std::string_view entry);

/// For a folder that has no zarr.json: whether it is an array that has lost it.
MESHAX_INLINE bool holds_chunks(const std::string& folder);

class stored_folder {
 public:
  explicit MESHAX_INLINE stored_folder(const std::filesystem::path& given);
  MESHAX_INLINE const std::string& path() const;
  MESHAX_INLINE std::string path_of(const std::string& name) const;

  /// Null unless the checkpoint is ours.
  const manifest* contents() const { return manifest_ ? &*manifest_ : nullptr; }

  /// Sorted, and with the arrays that are damaged.
  MESHAX_INLINE std::vector<std::string> names() const;
  MESHAX_INLINE zarr_array describe(const std::string& name) const;

 private:
  MESHAX_INLINE void find_arrays(const std::string& prefix, std::vector<std::string>& found) const;
  [[noreturn]] MESHAX_INLINE void fail_unknown(const std::string& name) const;

  std::filesystem::path path_;
  std::optional<manifest> manifest_;
  std::optional<orbax_tree> orbax_;
  bool is_group_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/stored_folder.ipp>
#endif

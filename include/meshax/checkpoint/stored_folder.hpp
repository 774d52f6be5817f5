#pragma once

// What a folder holds: a checkpoint of ours, or the arrays of another tool.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/array_catalog.hpp>
#include <meshax/checkpoint/manifest.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

struct save_baseline;

MESHAX_INLINE bool has_our_mark(const std::string& folder);

class stored_folder {
 public:
  /// `in_series` is the step that a series has it for.
  explicit MESHAX_INLINE stored_folder(const std::filesystem::path& given, std::optional<index_t> in_series = {});
  MESHAX_INLINE const std::string& path() const;
  MESHAX_INLINE std::string path_of(const std::string& name) const;

  /// Null unless the checkpoint is ours.
  const manifest* contents() const { return manifest_ ? &*manifest_ : nullptr; }

  std::optional<index_t> step() const { return manifest_ ? manifest_->step : foreign_step_; }
  std::optional<save_identity> base() const { return manifest_ ? manifest_->base : std::nullopt; }
  text_map metadata() const { return manifest_ ? manifest_->metadata : foreign_->metadata(); }

  /// Sorted, and with the arrays that are damaged.
  MESHAX_INLINE std::vector<std::string> names() const;
  MESHAX_INLINE std::vector<std::string> empty_containers() const;
  dotted_paths paths() const { return manifest_ ? manifest_->paths : foreign_->paths(); }
  MESHAX_INLINE stored_array describe(const std::string& name) const;

  /// Of the series that a run resumes from, if it saves deltas.
  std::weak_ptr<save_baseline> series;

 private:
  MESHAX_INLINE stored_array describe_ours(const std::string& name, const manifest& contents) const;
  [[noreturn]] MESHAX_INLINE void fail_unknown(const std::string& name) const;

  std::filesystem::path path_;
  std::optional<manifest> manifest_;
  std::shared_ptr<const array_catalog> foreign_;  // if there is no manifest
  std::optional<index_t> foreign_step_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/stored_folder.ipp>
#endif

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/restore.hpp>
#include <meshax/checkpoint/save.hpp>

namespace meshax {

struct series_options {
  /// How many of the highest steps stay after each save. 0 keeps all.
  int keep = 3;
};

namespace detail {

MESHAX_INLINE std::string step_name(index_t step);
MESHAX_INLINE std::optional<index_t> step_named(std::string_view name);

/// True for a damaged checkpoint of ours too, so that a run does not quietly resume from an older one.
MESHAX_INLINE bool looks_like_ours(const std::string& folder);

MESHAX_INLINE std::vector<index_t> list_steps(const std::filesystem::path& folder);

/// Whether a save wrote everything below `prefix`, which is empty or ends with a slash.
MESHAX_INLINE bool holds_only_ours(const std::string& root, const std::string& prefix, const manifest& contents);

/// A checkpoint that does not open, or was moved here from another step, is neither counted nor deleted.
MESHAX_INLINE void remove_old_steps(const std::filesystem::path& folder, int keep, index_t just_saved);

}  // namespace detail

/// The checkpoints of one run, as `step_N` in one folder. Only the saves are collective.
class checkpoint_series {
 public:
  /// The first save creates the folder.
  explicit MESHAX_INLINE checkpoint_series(const std::filesystem::path& folder, const series_options& options = {});

  /// The steps whose saves have finished, in ascending order.
  MESHAX_INLINE std::vector<index_t> steps() const;

  std::filesystem::path path_of(index_t step) const { return folder_ / detail::step_name(step); }

  /// The highest step, if there is any. Throws if its manifest is damaged.
  MESHAX_INLINE std::optional<checkpoint> latest() const;

  /// As save_checkpoint. Old steps are deleted once the new one is durable.
  void save(index_t step, const checkpoint_items& items, const save_options& options = {}) const {
    detail::begin_save(target(step), items, options)->run();
  }

  /// As save_checkpoint_async.
  [[nodiscard]] pending_save save_async(index_t step, const checkpoint_items& items,
                                        const save_options& options = {}) const {
    return detail::continue_in_background(detail::begin_save(target(step), items, options));
  }

 private:
  MESHAX_INLINE detail::save_target target(index_t step) const;

  std::filesystem::path folder_;
  int keep_;
};

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/series.ipp>
#endif

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/restore.hpp>
#include <meshax/checkpoint/save.hpp>

namespace meshax {

struct series_options {
  /// How many of the highest steps stay after each save, with those that their deltas need. 0 keeps all.
  int keep = 3;

  /// One save in this many is full, from 1 to 1000. The others are deltas, which have only the changes to tables.
  int full_every = 1;
};

namespace detail {

class series_lock;

}  // namespace detail

/// The checkpoints of one run, as `step_N` in one folder. The saves, and the calls that take a mesh, are
/// collective. From the first save or roll_back until it and its pending saves are destroyed, no other job can change
/// the series. The root of Orbax's CheckpointManager is a series too, which can only be read.
class checkpoint_series {
 public:
  /// The first save creates the folder.
  explicit MESHAX_INLINE checkpoint_series(const std::filesystem::path& folder, const series_options& options = {});

  /// The steps whose saves have finished, in ascending order.
  MESHAX_INLINE std::vector<index_t> steps() const;

  MESHAX_INLINE std::filesystem::path path_of(index_t step) const;

  /// The highest step, if there is any. Throws if it does not open. Every process gets
  /// the same answer, or an error if they do not share the folder. After a restore from it, the next save
  /// can be a delta. Collective; blocks.
  template <device_mesh Mesh>
  std::optional<checkpoint> latest(const Mesh& on) const {
    return to_resume(latest_on(*detail::access::state(on).devices));
  }

  /// The same as this process alone sees it, for a program that only watches a run.
  MESHAX_INLINE std::optional<checkpoint> latest() const;

  /// As save_checkpoint, for a step above those of the series. Old steps are deleted once the new one is durable.
  /// In a series that saves deltas, it first waits for the previous save.
  void save(index_t step, const checkpoint_items& items, const save_options& options = {}) const {
    begin_save(step, items, options)->run();
  }

  /// As save_checkpoint_async.
  [[nodiscard]] pending_save save_async(index_t step, const checkpoint_items& items,
                                        const save_options& options = {}) const {
    return detail::continue_in_background(begin_save(step, items, options));
  }

  /// Deletes the steps after `step`, which must open or be 0, so that a run can go on from there. What a series never
  /// deletes is renamed to `step_N.rolled-back-K`. Collective; blocks.
  template <device_mesh Mesh>
  void roll_back(const Mesh& on, index_t step) const {
    roll_back_on(*detail::access::state(on).devices, step);
  }

 private:
  MESHAX_INLINE std::optional<checkpoint> latest_on(detail::cluster& devices) const;
  MESHAX_INLINE std::optional<checkpoint> to_resume(std::optional<checkpoint> found) const;
  MESHAX_INLINE void roll_back_on(detail::cluster& devices, index_t step) const;
  MESHAX_INLINE detail::save_target target(index_t step) const;
  MESHAX_INLINE std::unique_ptr<detail::save_task> begin_save(index_t step, const checkpoint_items& items,
                                                              const save_options& options) const;

  std::filesystem::path folder_;
  series_options options_;
  std::shared_ptr<detail::series_lock> lock_;
  std::shared_ptr<detail::save_baseline> baseline_;  // if it saves deltas
};

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/series.ipp>
#endif

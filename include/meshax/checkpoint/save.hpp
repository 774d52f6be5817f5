#pragma once

#include <filesystem>
#include <memory>
#include <utility>

#include <meshax/checkpoint/item.hpp>
#include <meshax/checkpoint/save_task.hpp>

namespace meshax {

/// A save that goes on in the background, and publishes its checkpoint as soon as it is durable.
class pending_save {
 public:
  pending_save() = default;
  pending_save(pending_save&&) noexcept = default;

  /// Waits for the save that this one replaces, and throws its error.
  // NOLINTNEXTLINE(performance-noexcept-move-constructor)
  MESHAX_INLINE pending_save& operator=(pending_save&& next);

  /// Waits for this process's writes. An error that wait has not thrown goes to stderr, and makes the exit status 1.
  ~pending_save() = default;

  /// Whether this process has nothing left to write. Neither collective nor blocking.
  bool ready() const { return !state_ || state_->finished(); }

  /// Blocks until the checkpoint is durable, or throws why it is not. Collective. A second call does nothing.
  void wait() {
    if (const std::unique_ptr<detail::save_task> task = std::move(state_)) task->wait();
  }

 private:
  friend detail::access;
  explicit pending_save(std::unique_ptr<detail::save_task> task) : state_(std::move(task)) {}

  std::unique_ptr<detail::save_task> state_;
};

namespace detail {

/// Collective.
MESHAX_INLINE save_list collect_items(cluster& devices, std::string_view call, index_t step,
                                      const checkpoint_items& items, delta_save* series = nullptr);

MESHAX_INLINE std::unique_ptr<save_task> begin_save(save_target target, const checkpoint_items& items,
                                                    const save_options& options, delta_save* series = nullptr);

inline pending_save continue_in_background(std::unique_ptr<save_task> task) {
  task->start();
  return access::make<pending_save>(std::move(task));
}

MESHAX_INLINE save_target lone_target(const std::filesystem::path& given, index_t step);

}  // namespace detail

/// Writes a checkpoint at `path`, which must not exist or be an empty folder. It appears whole or not at all.
/// Collective; blocks until the checkpoint is durable. If one process fails, all throw.
inline void save_checkpoint(const std::filesystem::path& path, index_t step, const checkpoint_items& items,
                            const save_options& options = {}) {
  detail::begin_save(detail::lone_target(path, step), items, options)->run();
}

/// The same, but blocks only until each device's share is copied to host memory. The items may then change or go.
[[nodiscard]] inline pending_save save_checkpoint_async(const std::filesystem::path& path, index_t step,
                                                        const checkpoint_items& items,
                                                        const save_options& options = {}) {
  return detail::continue_in_background(detail::begin_save(detail::lone_target(path, step), items, options));
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/save.ipp>
#endif

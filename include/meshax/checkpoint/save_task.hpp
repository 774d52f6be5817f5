#pragma once

// One save, from the plan to the rename.

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/checkpoint/joint_save.hpp>
#include <meshax/checkpoint/save_plan.hpp>
#include <meshax/checkpoint/unheard_save.hpp>

namespace meshax::detail {

struct save_target {
  std::filesystem::path path;
  index_t step = 0;
  std::function<bool(std::string_view)> sweeps;  // the names in the same folder whose dead attempts are deleted

  // The leading process calls these, if they are set. It keeps the first one's result until the save has ended.
  std::function<std::shared_ptr<const index_t>()> admit;
  std::function<void(const save_identity&)> after_commit;
};

class save_task : joint_save {
 public:
  /// Collective.
  MESHAX_INLINE save_task(std::shared_ptr<cluster> devices, const save_list& list, save_target target,
                          save_options options);

  save_task(const save_task&) = delete;
  save_task& operator=(const save_task&) = delete;
  ~save_task() {
    if (background_.joinable()) background_.join();
  }

  /// Collective; blocks until the checkpoint is durable.
  MESHAX_INLINE void run();

  /// Collective; blocks for the snapshot.
  MESHAX_INLINE void start();

  bool finished() const { return !unheard_ || unheard_->finished(); }

  /// Collective, after start.
  void wait() {
    if (unheard_) unheard_->hear();
    if (background_.joinable()) background_.join();
    agree();
  }

 private:
  MESHAX_INLINE void prepare_folder();
  MESHAX_INLINE void write(int i);
  MESHAX_INLINE void report_done() const;
  MESHAX_INLINE void describe_arrays(sync_queue& unsynced);
  MESHAX_INLINE void commit();
  MESHAX_INLINE void run_in_background();

  /// The first process to fail takes the folder away, which stops the others.
  MESHAX_INLINE void end_background();

  save_target target_;
  save_options options_;
  save_plan plan_;
  std::shared_ptr<const index_t> admission_;
  std::vector<std::vector<array_writer>> writers_;     // for each local device, for each array
  std::vector<std::vector<std::uint32_t>> checksums_;  // for each device, those of its chunks
  std::optional<unheard_save> unheard_;
  std::thread background_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/save_task.ipp>
#endif

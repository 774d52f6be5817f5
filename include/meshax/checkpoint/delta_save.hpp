#pragma once

// What a series that saves deltas remembers from one save to the next, and how a save learns whether it can be one.

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <meshax/checkpoint/table_baseline.hpp>

namespace meshax::detail {

/// The tables as a series last began to save them, or as they were restored from it. They are a base for a delta only
/// if the folder turns out to hold that very save, so no failure or roll_back has to be heard of.
struct save_baseline {
  index_t step = -1;

  /// Of its manifest, or -1 until that is durable. Only the leading process learns it, maybe in the background.
  std::shared_ptr<std::atomic<std::int64_t>> checksum = std::make_shared<std::atomic<std::int64_t>>(-1);

  std::map<std::string, table_baseline> tables{};

  /// Forgets the tables, unless they are those of that save.
  MESHAX_INLINE void resume_at(const save_identity& saved);
};

class delta_save final : public surveyed_item {
 public:
  /// `baseline` becomes that of `step`. The save is full if its chain would be longer than `longest_chain`.
  MESHAX_INLINE delta_save(save_baseline& baseline, std::filesystem::path folder, index_t step, index_t longest_chain);

  /// For a table of this save to advance.
  MESHAX_INLINE table_baseline& table(const std::string& name, std::size_t local_devices);

  std::uint64_t signature() const override { return 1; }

  /// The leader waits for earlier saves.
  MESHAX_INLINE void report(int i, device_context& device, number_list& mine) override;
  MESHAX_INLINE void hear(device_numbers& all) override;

  /// After hear. Nothing if the save must be full.
  const std::optional<save_identity>& base() const { return base_; }

 private:
  MESHAX_INLINE bool can_build_on_earlier() const;

  save_baseline earlier_;
  save_baseline* baseline_;
  std::filesystem::path folder_;
  index_t longest_chain_;
  std::optional<save_identity> base_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/delta_save.ipp>
#endif

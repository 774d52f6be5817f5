#pragma once

// Saves the model after every epoch, and resumes from the latest save on any number of devices.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "trainer.hpp"

#ifdef EXAMPLE_HAS_CHECKPOINT
#include <meshax/checkpoint.hpp>
#endif

namespace example::recommender {

#ifdef EXAMPLE_HAS_CHECKPOINT

class saved_progress {
 public:
  template <class Mesh>
  saved_progress(const std::string& folder, trainer<Mesh>& model, const std::vector<rating>& training)
      : series_(folder),
        state_{
            {"users", model.users, model.user_rings}, {"items", model.items, model.item_rings}, {"dense", model.dense}},
        ratings_(hash_of(training)) {}

  /// Returns the number of epochs that are done.
  template <class Mesh>
  mx::index_t resume(const Mesh& mesh) const {
    const auto latest = series_.latest(mesh);
    if (!latest) return 0;
    if (latest->metadata()["ratings"] != ratings_) {
      throw std::runtime_error(latest->path().string() + " was trained on other ratings; choose another --checkpoint");
    }
    mx::restore(*latest, state_);
    return latest->step().value_or(0);
  }

  /// The files are written while the next epoch trains.
  void save(mx::index_t epoch) {
    saving_.wait();
    saving_ = series_.save_async(epoch, state_, {.metadata = {{"ratings", ratings_}}});
  }

  void finish() { saving_.wait(); }

 private:
  static std::string hash_of(const std::vector<rating>& ratings) {
    std::uint64_t hash = 0;
    for (const rating& each : ratings) {
      for (const std::int64_t part : {each.user, each.item, static_cast<std::int64_t>(each.value * 65536)}) {
        hash = (hash ^ static_cast<std::uint64_t>(part)) * 0x100000001b3ULL + 1;
      }
    }
    return std::to_string(hash);
  }

  mx::checkpoint_series series_;
  mx::checkpoint_items state_;
  std::string ratings_;
  mx::pending_save saving_;
};

#else

struct saved_progress {
  template <class Mesh>
  saved_progress(const std::string& /*folder*/, trainer<Mesh>& /*model*/, const std::vector<rating>& /*training*/) {
    throw std::invalid_argument("--checkpoint needs a build with nlohmann/json and zstd; run scripts/setup");
  }
  template <class Mesh>
  mx::index_t resume(const Mesh& /*mesh*/) const {
    return 0;
  }
  void save(mx::index_t /*epoch*/) {}
  void finish() {}
};

#endif

}  // namespace example::recommender

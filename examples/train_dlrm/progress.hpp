#pragma once

// Saves the model as it trains, and resumes from the latest save on any number of devices.

#include <map>
#include <stdexcept>
#include <string>
#include <utility>

#include "trainer.hpp"

#ifdef EXAMPLE_HAS_CHECKPOINT
#include <meshax/checkpoint.hpp>
#endif

namespace example::click_model {

/// What a resumed run must have in common with the one that saved, by the flag that decides it.
using run_facts = std::map<std::string, std::string>;

#ifdef EXAMPLE_HAS_CHECKPOINT

class saved_steps {
 public:
  template <class Mesh>
  saved_steps(const std::string& folder, dlrm<Mesh>& model, run_facts facts)
      : series_(folder),
        state_{{"embeddings", model.embeddings}, {"dense.weights", model.weights}, {"dense.squares", model.squares}},
        facts_(std::move(facts)) {}

  /// Returns the number of steps that are done.
  template <class Mesh>
  mx::index_t resume(const Mesh& mesh) const {
    const auto latest = series_.latest(mesh);
    if (!latest) return 0;
    run_facts saved = latest->metadata();
    for (const char* flag : {"config", "batch", "clicks"}) {
      if (saved[flag] == facts_.at(flag)) continue;
      throw std::runtime_error(latest->path().string() + " was trained with another --" + flag +
                               "; give the same, or choose another --checkpoint");
    }
    mx::restore(*latest, state_);
    return latest->step().value_or(0);
  }

  /// The files are written while training goes on.
  void save(mx::index_t step) {
    saving_.wait();
    saving_ = series_.save_async(step, state_, {.metadata = facts_});
  }

  void finish() { saving_.wait(); }

 private:
  mx::checkpoint_series series_;
  mx::checkpoint_items state_;
  run_facts facts_;
  mx::pending_save saving_;
};

#else

struct saved_steps {
  template <class Mesh>
  saved_steps(const std::string& /*folder*/, dlrm<Mesh>& /*model*/, const run_facts& /*facts*/) {
    throw std::invalid_argument("--checkpoint needs a build with nlohmann/json and zstd; run scripts/setup");
  }
  template <class Mesh>
  mx::index_t resume(const Mesh& /*mesh*/) const {
    return 0;
  }
  void save(mx::index_t /*step*/) {}
  void finish() {}
};

#endif

}  // namespace example::click_model

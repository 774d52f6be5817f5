#pragma once

// A save in the background that nobody waits for has nobody to throw to. If it fails, it says so on stderr, and the
// process exits with a failure. A process that exits first lets it finish.

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <string>

#include <meshax/core/config.hpp>

namespace meshax::detail {

class unheard_save {
 public:
  /// An exit waits for at most `patience`.
  MESHAX_INLINE unheard_save(std::string path, std::chrono::milliseconds patience);
  unheard_save(const unheard_save&) = delete;
  unheard_save& operator=(const unheard_save&) = delete;
  MESHAX_INLINE ~unheard_save();

  /// `failure` is empty for a success. Any thread may call it, once.
  MESHAX_INLINE void finish(std::string failure);
  bool finished() const { return finished_.load(); }

  /// The caller is going to learn the result.
  MESHAX_INLINE void hear();

 private:
  // A forked child inherits these, but not the saves' threads or their blame.
  struct registry {
    std::mutex mutex;
    std::set<unheard_save*> saves;
    pid_t failed_process = 0;
    bool watches_exit = false;
  };

  /// Never destroyed, because a pending_save may be a global.
  MESHAX_DETAIL_SHARED_STATE static registry& all() {
    static auto* const only = new registry;  // NOLINT(bugprone-unhandled-exception-at-new)
    return *only;
  }

  static MESHAX_INLINE void at_exit();
  MESHAX_INLINE void report() const;

  std::string path_;
  std::chrono::milliseconds patience_;
  pid_t process_;
  std::string failure_;
  std::atomic<bool> finished_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/unheard_save.ipp>
#endif

#pragma once

// One process at a time saves to a series. The lock is a POSIX record lock on a file. Unlike flock on a folder, that
// reaches other machines over NFS, and no forked child keeps it after its owner has died.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/file.hpp>

namespace meshax::detail {

/// The file also holds its last owner's token. Where locks do not work, that still stops one of two jobs.
class lock_file {
 public:
  lock_file() = default;
  lock_file(const lock_file&) = delete;
  lock_file& operator=(const lock_file&) = delete;
  MESHAX_INLINE ~lock_file();

  /// Takes the lock, or checks that it is still this process's. Throws if it is another's.
  MESHAX_INLINE void take(const std::string& folder);

 private:
  MESHAX_INLINE void open(const std::string& folder);
  MESHAX_INLINE bool try_lock() const;
  MESHAX_INLINE bool is_at_path() const;
  MESHAX_INLINE bool has_our_token() const;

  std::string path_;
  int descriptor_ = -1;
  std::uint64_t token_ = 0;  // 0 until it is written
};

/// A share in this process's lock of one series, from the first `take` until it is destroyed.
class series_lock {
 public:
  series_lock() = default;
  series_lock(const series_lock&) = delete;
  series_lock& operator=(const series_lock&) = delete;
  MESHAX_INLINE ~series_lock();

  /// Makes the folder if need be. Returns the highest step that this process is still saving there.
  MESHAX_INLINE std::optional<index_t> take(const std::filesystem::path& folder);

  /// After take. The step counts as being saved while the result lives.
  MESHAX_INLINE std::shared_ptr<const index_t> announce(index_t step);

  /// Blocks until this process is saving no step there.
  static MESHAX_INLINE void await_saves(const std::filesystem::path& folder);

 private:
  struct held {
    lock_file lock;
    int shares = 0;
    std::vector<std::weak_ptr<const index_t>> saving;
  };

  // Closing any descriptor of a file ends a process's lock on it, so each folder has only one.
  struct registry {
    std::mutex mutex;
    std::map<std::string, held> folders;
  };

  /// Never destroyed, because a series may be a global.
  MESHAX_DETAIL_SHARED_STATE static registry& all() {
    static auto* const only = new registry;  // NOLINT(bugprone-unhandled-exception-at-new)
    return *only;
  }

  MESHAX_INLINE void release();

  std::string folder_;  // canonical, or empty
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/series_lock.ipp>
#endif

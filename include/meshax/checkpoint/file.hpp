#pragma once

// POSIX files. Every failure is an error that names the path and the cause.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <meshax/checkpoint/limits.hpp>

namespace meshax::detail {

[[noreturn]] MESHAX_INLINE void fail_on_file(std::string_view action, std::string_view path, int code = errno);

class file {
 public:
  /// A new file. An existing one is an error.
  static file create(std::string path) { return {std::move(path), O_WRONLY | O_CREAT | O_EXCL, "create"}; }

  /// An existing file, to write parts of. Without the right to read, an NFS client sends only the bytes written.
  static file reopen(std::string path) { return {std::move(path), O_WRONLY, "open"}; }

  static file folder(std::string path) { return {std::move(path), O_RDONLY | O_DIRECTORY, "open"}; }

  /// Nothing if there is no such file.
  static MESHAX_INLINE std::optional<file> open(std::string path);

  file(file&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)), size_(other.size_) {}
  file& operator=(file&&) = delete;
  ~file() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  MESHAX_INLINE const std::string& path() const;
  std::uint64_t size() const { return size_; }

  MESHAX_INLINE void read(std::uint64_t offset, std::span<std::byte> to) const;
  MESHAX_INLINE void append(std::span<const std::byte> from);
  MESHAX_INLINE void write(std::uint64_t offset, std::span<const std::byte> from) const;
  MESHAX_INLINE void resize(std::uint64_t bytes);

  /// Lets the disk work while we go on. It promises nothing, and leaves errors for sync to report.
  void start_writeback() const {
#ifdef SYNC_FILE_RANGE_WRITE
    ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
  }

  /// Makes the contents durable. EINVAL is how a file system says that it has nothing to sync, as some do for folders.
  MESHAX_INLINE void sync() const;

  /// The lock ends with this object or its process.
  bool try_lock() const { return ::flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

  /// False where the file system has no locks.
  bool locked_by_another() const { return ::flock(descriptor_, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK; }

 private:
  file(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}
  MESHAX_INLINE file(std::string path, int flags, std::string_view action);

  std::string path_;
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// Syncs files in batches, so that their writes overlap. They stay open until then, so that no write error is lost.
class sync_queue {
 public:
  explicit sync_queue(std::size_t most_open) : most_open_(most_open) {}

  MESHAX_INLINE void add(file written);
  MESHAX_INLINE void add_text(std::string path, std::string_view text);
  MESHAX_INLINE void drain();

 private:
  std::size_t most_open_;
  std::vector<file> open_;
};

/// Absolute, so that a change of directory does not move a save in progress, and with no slash at the end.
MESHAX_INLINE std::filesystem::path checkpoint_path(const std::filesystem::path& given);

inline bool path_exists(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

/// False for a link to a folder.
inline bool is_folder(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// An NFS client remembers for up to a minute what a name meant, "not found" included, unless the name's folder is read
/// again. So this comes before any look at what another machine may have changed in `folder`. It never fails.
MESHAX_INLINE void reread_folder(const std::string& folder);

/// The same for `path` and every folder on the way to it.
MESHAX_INLINE void reread_path(const std::filesystem::path& path);

MESHAX_INLINE void make_folder(const std::string& path);
MESHAX_INLINE void make_durable_folders(const std::filesystem::path& path);

/// The sorted names in a folder. None if it does not exist.
MESHAX_INLINE std::vector<std::string> list_folder(const std::string& path);

MESHAX_INLINE void check_metadata_size(std::uint64_t bytes, std::string_view where,
                                       std::size_t limit = max_metadata_bytes);
MESHAX_INLINE std::optional<std::string> read_metadata_file(std::string path, std::size_t limit = max_metadata_bytes);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/file.ipp>
#endif

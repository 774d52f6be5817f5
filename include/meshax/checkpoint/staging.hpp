#pragma once

// A checkpoint is written in a hidden folder beside its path, and appears there in one rename.

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <random>
#include <string>

#include <meshax/checkpoint/file.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

inline constexpr std::string_view partial_prefix = ".meshax-partial-";

/// Whether a folder of this name is a save in progress, ours or Orbax's.
inline bool names_unfinished_save(std::string_view name) {
  return name.starts_with(partial_prefix) || name.find(".orbax-checkpoint-tmp") != std::string_view::npos;
}

inline std::uint64_t fresh_token() {
  std::random_device source;
  return (std::uint64_t{source()} << 32) | source();
}

/// The folder in which one attempt to save `target` is written.
class staging_folder {
 public:
  staging_folder(std::filesystem::path target, std::uint64_t token)
      : target_(std::move(target)),
        path_(target_.parent_path() / concat(partial_prefix, target_.filename().native(), "-", token)) {}

  const std::string& path() const { return path_; }

  /// The result holds a lock, which tells sweep that the attempt is alive.
  [[nodiscard]] file create() const {
    require(!names_unfinished_save(target_.filename().native()), "save_checkpoint: the name of ", target_.native(),
            " is reserved for saves that have not finished; choose another path");
    std::error_code unreadable;
    require(!path_exists(target_) || (is_folder(target_) && std::filesystem::is_empty(target_, unreadable)),
            "save_checkpoint: ", target_.native(), " already exists, and a save never overwrites; choose another path");
    make_durable_folders(target_.parent_path());
    if (::mkdir(path_.c_str(), 0777) != 0) fail_on_file("create", path_);
    file lock = file::folder(path_);
    lock.try_lock();  // Where a file system has no locks, sweep cannot take one either.
    return lock;
  }

  /// Everything below the folder is durable by now.
  void publish() const {
    file::folder(path_).sync();
    if (std::rename(path_.c_str(), target_.c_str()) != 0) fail_on_file("publish the checkpoint as", target_.native());
    file::folder(target_.parent_path()).sync();
  }

  /// Renames before it deletes, so that a writer that is still alive fails instead of publishing what is left. Says
  /// whether this call was the one that ended the attempt.
  bool discard() const {
    const std::string trash = path_ + ".trash";
    const bool first = std::rename(path_.c_str(), trash.c_str()) == 0;
    std::error_code left_for_sweep;
    std::filesystem::remove_all(trash, left_for_sweep);
    return first;
  }

  /// Deletes the published checkpoint. It vanishes whole, and durably, before any of its files does.
  void retire() const {
    if (std::rename(target_.c_str(), path_.c_str()) != 0 && errno != ENOENT) {
      fail_on_file("remove the old checkpoint", target_.native());
    }
    file::folder(target_.parent_path()).sync();
    discard();
  }

  // A background thread cannot use the devices' links, so processes tell the first one through the folder itself.

  void report_done(int device) const { file::create(marker(device)); }

  void await_others(int devices, std::chrono::milliseconds allowed) const {
    int device = 1;
    const auto all_done = [&] {
      while (device < devices && ::unlink(marker(device).c_str()) == 0) ++device;
      return device >= devices;
    };
    const deadline limit(allowed);
    const auto watch = [&] {
      require(is_folder(path_), "save_checkpoint: another process gave up the save");
      limit.check("waiting for device ", device, " to write, in save_checkpoint");
    };
    poll_until(all_done, watch, {.awake{}, .longest_sleep = std::chrono::milliseconds(50)});
  }

 private:
  std::string marker(int device) const { return concat(path_, "/.done-", device); }

  std::filesystem::path target_;
  std::string path_;
};

inline bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Deletes what dead processes left in `parent` of their attempts at the names that `wanted` accepts.
template <class Wanted>
void sweep_partial_saves(const std::filesystem::path& parent, const Wanted& wanted) {
  for (const std::string& entry : list_folder(parent)) {
    if (!entry.starts_with(partial_prefix)) continue;
    std::string_view name = std::string_view(entry).substr(partial_prefix.size());
    const bool trash = name.ends_with(".trash");
    if (trash) name.remove_suffix(6);
    const std::size_t dash = name.rfind('-');
    if (dash == std::string_view::npos || !is_number(name.substr(dash + 1)) || !wanted(name.substr(0, dash))) continue;
    const std::string path = parent / entry;
    const std::string doomed = trash ? path : path + ".trash";
    try {
      if (!is_folder(path) || !file::folder(path).try_lock()) continue;
    } catch (const error&) {
      continue;  // It is gone already, or another user's.
    }
    std::error_code left_for_next_time;
    if (trash || std::rename(path.c_str(), doomed.c_str()) == 0)
      std::filesystem::remove_all(doomed, left_for_next_time);
  }
}

}  // namespace meshax::detail

#pragma once

#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

staging_folder::staging_folder(std::filesystem::path target, std::uint64_t token)
    : target_(std::move(target)),
      path_(target_.parent_path() / concat(partial_prefix, target_.filename().native(), "-", token)) {}

const std::string& staging_folder::path() const { return path_; }

file staging_folder::create() const {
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

void staging_folder::publish() const {
  file::folder(path_).sync();
  if (std::rename(path_.c_str(), target_.c_str()) != 0) fail_on_file("publish the checkpoint as", target_.native());
  file::folder(target_.parent_path()).sync();
}

bool staging_folder::discard() const {
  const std::string trash = path_ + ".trash";
  const bool first = std::rename(path_.c_str(), trash.c_str()) == 0;
  std::error_code left_for_sweep;
  std::filesystem::remove_all(trash, left_for_sweep);
  return first;
}

void staging_folder::retire() const {
  if (std::rename(target_.c_str(), path_.c_str()) != 0 && errno != ENOENT) {
    fail_on_file("remove the old checkpoint", target_.native());
  }
  file::folder(target_.parent_path()).sync();
  discard();
}

void staging_folder::await_others(int devices, std::chrono::milliseconds allowed) const {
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

std::string staging_folder::marker(int device) const { return concat(path_, "/.done-", device); }

}  // namespace meshax::detail

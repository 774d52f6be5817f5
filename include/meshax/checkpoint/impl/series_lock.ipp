#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include <meshax/checkpoint/series_lock.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

lock_file::~lock_file() {
  if (descriptor_ < 0) return;
  if (try_lock() && is_at_path() && (token_ == 0 || has_our_token())) ::unlink(path_.c_str());
  ::close(descriptor_);
}

void lock_file::take(const std::string& folder) {
  // An owner deletes the file as it leaves, so a lock counts only if its file is still there afterwards.
  for (int tries = 0;; ++tries) {
    require(tries < 100, "cannot lock ", path_, ": the file keeps changing");
    if (descriptor_ < 0 || !is_at_path()) open(folder);
    require(try_lock(), "another job is saving to the series ", folder,
            "; stop it, or choose another folder. If its machine has died, delete ", path_);
    if (is_at_path()) break;
  }
  if (token_ != 0) {
    require(has_our_token(), "another job has taken over the series ", folder, " since this one last saved to it");
    return;
  }
  const std::uint64_t token = fresh_token() | 1;
  const ssize_t written = ::pwrite(descriptor_, &token, sizeof(token), 0);
  if (written != sizeof(token)) fail_on_file("write", path_, written < 0 ? errno : ENOSPC);
  token_ = token;
}

void lock_file::open(const std::string& folder) {
  if (descriptor_ >= 0) ::close(descriptor_);
  path_ = folder + "/.meshax-lock";
  token_ = 0;
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_DSYNC | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_on_file("create", path_);
  // Whoever may write to the folder may succeed a job that crashed.
  struct stat status{};
  if (::stat(folder.c_str(), &status) == 0) ::fchmod(descriptor_, status.st_mode & 0666);
}

bool lock_file::try_lock() const {
  struct flock whole_file{};
  whole_file.l_type = F_WRLCK;
  // Any other error comes from a file system that has no locks.
  return ::fcntl(descriptor_, F_SETLK, &whole_file) == 0 || (errno != EAGAIN && errno != EACCES);
}

bool lock_file::is_at_path() const {
  reread_folder(std::filesystem::path(path_).parent_path());
  struct stat opened{};
  struct stat named{};
  return ::fstat(descriptor_, &opened) == 0 && ::lstat(path_.c_str(), &named) == 0 && opened.st_dev == named.st_dev &&
         opened.st_ino == named.st_ino;
}

bool lock_file::has_our_token() const {
  ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED);  // Another machine may have written over what is cached.
  std::uint64_t found = 0;
  return ::pread(descriptor_, &found, sizeof(found), 0) == sizeof(found) && found == token_;
}

series_lock::~series_lock() {
  if (folder_.empty()) return;
  const std::lock_guard guard(all().mutex);
  release();
}

std::optional<index_t> series_lock::take(const std::filesystem::path& folder) {
  reread_path(folder);
  make_durable_folders(folder);
  std::error_code code;
  std::string real = std::filesystem::canonical(folder, code);
  if (code) fail_on_file("open", folder.native(), code.value());
  const std::lock_guard guard(all().mutex);
  held& ours = all().folders[real];
  if (real != folder_) {
    release();
    folder_ = std::move(real);
    ++ours.shares;
  }
  ours.lock.take(folder_);
  std::erase_if(ours.saving, [](const std::weak_ptr<const index_t>& save) { return save.expired(); });
  const std::shared_ptr<const index_t> last = ours.saving.empty() ? nullptr : ours.saving.back().lock();
  return last ? std::optional(*last) : std::nullopt;
}

std::shared_ptr<const index_t> series_lock::announce(index_t step) {
  auto saving = std::make_shared<const index_t>(step);
  const std::lock_guard guard(all().mutex);
  all().folders.at(folder_).saving.emplace_back(saving);
  return saving;
}

void series_lock::await_saves(const std::filesystem::path& folder) {
  std::error_code absent;
  const std::string real = std::filesystem::canonical(folder, absent);
  const auto is_saving = [&] {
    const std::lock_guard guard(all().mutex);
    const auto found = all().folders.find(real);
    return found != all().folders.end() &&
           !std::ranges::all_of(found->second.saving, [](const auto& save) { return save.expired(); });
  };
  while (is_saving()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void series_lock::release() {
  const auto found = all().folders.find(folder_);
  if (found != all().folders.end() && --found->second.shares == 0) all().folders.erase(found);
}

}  // namespace meshax::detail

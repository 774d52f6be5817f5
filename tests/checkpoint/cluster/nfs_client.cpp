#undef _FORTIFY_SOURCE

#include "nfs_client.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>

namespace test {
namespace {

std::atomic<bool> mounted = false;
std::mutex mutex;
std::string top;
std::map<std::string, std::optional<struct stat>> remembered;

int result(long value) { return static_cast<int>(value); }

int ask_server(const char* path, struct stat* status, int flags) {
  return result(syscall(SYS_newfstatat, AT_FDCWD, path, status, flags));
}

bool on_mount(std::string_view path) { return mounted && path.starts_with(top); }

/// Looks up each name on the way, and with `to_the_end` the last one too. False if one is not found.
bool walk(const std::string& path, bool to_the_end, struct stat* last = nullptr) {
  const std::lock_guard lock(mutex);
  for (std::size_t end = top.size(); end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    if (end == path.size() && !to_the_end) break;
    const auto [entry, fresh] = remembered.try_emplace(path.substr(0, end));
    std::optional<struct stat>& known = entry->second;
    struct stat status{};
    if (fresh && ask_server(entry->first.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) known = status;
    if (!known) return false;
    if (last != nullptr) *last = *known;
  }
  return true;
}

int not_found() {
  errno = ENOENT;
  return -1;
}

void forget_names_in(std::string folder) {
  if (!folder.ends_with('/')) folder += '/';
  const std::lock_guard lock(mutex);
  std::erase_if(remembered,
                [&](const auto& entry) { return entry.first.substr(0, entry.first.rfind('/') + 1) == folder; });
}

/// After this process has made, moved or deleted `path`.
int changed(const std::string& path, long outcome) {
  if (outcome < 0 || !on_mount(path)) return result(outcome);
  const std::lock_guard lock(mutex);
  std::erase_if(remembered, [&](const auto& entry) { return (entry.first + "/").starts_with(path + "/"); });
  return result(outcome);
}

int examine(const char* path, struct stat* status, int flags) {
  if (!on_mount(path) || path == top) return ask_server(path, status, flags);
  if (!walk(path, true, status)) return not_found();
  return S_ISLNK(status->st_mode) ? ask_server(path, status, flags) : 0;
}

int open_in(int folder, const char* path, int flags, mode_t mode) {
  const bool creates = (flags & O_CREAT) != 0;
  if (on_mount(path) && !walk(path, !creates)) return not_found();
  const long descriptor = syscall(SYS_openat, folder, path, flags, mode);
  if (descriptor >= 0 && on_mount(path) && (flags & O_DIRECTORY) != 0) forget_names_in(path);
  return creates ? changed(path, descriptor) : result(descriptor);
}

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

}  // namespace

nfs_client::nfs_client(const std::string& root) {
  top = root;
  remembered.clear();
  mounted = true;
}

nfs_client::~nfs_client() { mounted = false; }

}  // namespace test

using namespace test;

extern "C" {

int stat(const char* path, struct stat* status) noexcept { return examine(path, status, 0); }
int lstat(const char* path, struct stat* status) noexcept { return examine(path, status, AT_SYMLINK_NOFOLLOW); }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_in(AT_FDCWD, path, flags, mode);
}

int openat(int folder, const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_in(folder, path, flags, mode);
}

DIR* opendir(const char* path) {
  const int descriptor = open_in(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC, 0);
  return descriptor < 0 ? nullptr : fdopendir(descriptor);
}

int mkdir(const char* path, mode_t mode) noexcept {
  if (on_mount(path) && !walk(path, false)) return not_found();
  return changed(path, syscall(SYS_mkdirat, AT_FDCWD, path, mode));
}

int rename(const char* from, const char* to) noexcept {
  if (on_mount(from) && !walk(from, true)) return not_found();
  return changed(from, changed(to, syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0)));
}

int unlink(const char* path) noexcept { return changed(path, syscall(SYS_unlinkat, AT_FDCWD, path, 0)); }
int rmdir(const char* path) noexcept { return changed(path, syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR)); }

int flock(int descriptor, int operation) noexcept {
  struct stat status{};
  if (mounted && fstat(descriptor, &status) == 0 && S_ISDIR(status.st_mode)) return 0;
  return result(syscall(SYS_flock, descriptor, operation));
}
}

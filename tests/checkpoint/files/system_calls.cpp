#undef _FORTIFY_SOURCE

#include "system_calls.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <mutex>

namespace test::system_calls {
namespace {

std::atomic<bool> armed = false;
std::mutex mutex;
fault planned = fault::none;
int planned_at = -1;
int calls = 0;
std::vector<event> recorded;

std::string path_of(int descriptor) {
  std::error_code unknown;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), unknown);
}

/// Whether this is the call that meets the fault.
bool reached(const char* call, const char* path, int descriptor = -1) {
  if (!armed) return false;
  const std::lock_guard lock(mutex);
  recorded.push_back({call, path != nullptr ? path : path_of(descriptor)});
  return calls++ == planned_at;
}

int meet_fault() {
  if (planned == fault::kill) std::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

int result(long value) { return static_cast<int>(value); }

}  // namespace

void arm(fault what, int at) {
  planned = what;
  planned_at = at;
  calls = 0;
  recorded.clear();
  armed = true;
}

int disarm() {
  armed = false;
  return calls;
}

std::vector<event> events() { return recorded; }

}  // namespace test::system_calls

using namespace test::system_calls;

extern "C" {

ssize_t write(int descriptor, const void* data, size_t bytes) {
  if (!reached("write", nullptr, descriptor)) return syscall(SYS_write, descriptor, data, bytes);
  syscall(SYS_write, descriptor, data, bytes / 2);
  return meet_fault();
}

// No test here cuts the power, so none waits for the disk.
int fsync(int descriptor) { return reached("fsync", nullptr, descriptor) ? meet_fault() : 0; }
int sync_file_range(int /*descriptor*/, off64_t /*offset*/, off64_t /*bytes*/, unsigned /*flags*/) { return 0; }

int mkdir(const char* path, mode_t mode) noexcept {
  return reached("mkdir", path) ? meet_fault() : result(syscall(SYS_mkdirat, AT_FDCWD, path, mode));
}

int rename(const char* from, const char* to) noexcept {
  return reached("rename", from) ? meet_fault() : result(syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0));
}

int unlinkat(int folder, const char* path, int flags) noexcept {
  return reached("unlinkat", path) ? meet_fault() : result(syscall(SYS_unlinkat, folder, path, flags));
}
}

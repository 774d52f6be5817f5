#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <tuple>

#include <meshax/backend/nccl/node_board.hpp>
#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

/// The kernel drops a device's lock however its process ends.
inline struct flock presence_lock(int device) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_start = device;
  lock.l_len = 1;
  return lock;
}

/// A device's word, and then its tally.
inline off_t board_place(int device) { return static_cast<off_t>(sizeof(stamp) + sizeof(tally)) * (device + 1); }
inline off_t tally_place(int device) { return board_place(device) + off_t{sizeof(stamp)}; }

node_board::node_board() {
  own_.process = getpid();
  own_.key = fingerprint(own_.process, reinterpret_cast<std::uintptr_t>(this),
                         std::chrono::steady_clock::now().time_since_epoch().count());
  own_.file = memfd_create(concat("meshax-", own_.key).c_str(), MFD_CLOEXEC);
}

node_board::~node_board() {
  for (const int each : {own_.file, shared_}) {
    if (each >= 0) close(each);
  }
}

void node_board::share(const address& other, int device) {
  const std::string path = concat("/proc/", other.process, "/fd/", other.file);
  // In another container, that number is some other process's.
  char target[64] = {};
  if (readlink(path.c_str(), target, sizeof(target) - 1) < 0) return;
  if (!std::string_view(target).starts_with(concat("/memfd:meshax-", other.key))) return;
  shared_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
  struct flock lock = presence_lock(device);
  if (shared_ >= 0 && fcntl(shared_, F_OFD_SETLK, &lock) == 0)
    store(device, stamp::of(present, concat("device ", device, " has left: its process has ended")));
}

void node_board::write(int device, std::string_view notice) const {
  const std::optional<stamp> word = load(device);
  if (!word || word->digest != stamp::stopped) store(device, stamp::of(stamp::stopped, notice));
}

std::optional<stamp> node_board::read(int device) const {
  struct flock lock = presence_lock(device);
  const auto is_unlocked = [&] { return fcntl(shared_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK; };
  const std::optional<stamp> word = load(device);
  if (!word || word->digest != present) return word;
  // The device may have written a notice just before it let go.
  if (!is_unlocked()) return std::nullopt;
  const std::optional<tally> last = tally_of(device);
  return last && last->has_left != 0 ? std::nullopt : load(device);
}

void node_board::put_tally(int device, const tally& latest) const {
  tally sealed = latest;
  sealed.checksum = sealed.summed();
  if (shared_ >= 0) std::ignore = pwrite(shared_, &sealed, sizeof(tally), tally_place(device));
}

std::optional<tally> node_board::tally_of(int device) const {
  tally found;
  if (shared_ < 0 || pread(shared_, &found, sizeof(tally), tally_place(device)) <= 0) return std::nullopt;
  return found.checksum == found.summed() ? std::optional(found) : std::nullopt;
}

std::optional<stamp> node_board::load(int device) const {
  constexpr ssize_t bytes = sizeof(stamp);
  stamp word;
  if (shared_ < 0 || pread(shared_, &word, bytes, board_place(device)) != bytes) return std::nullopt;
  return word.load();
}

void node_board::store(int device, const stamp& word) const {
  constexpr ssize_t bytes = sizeof(stamp);
  if (shared_ >= 0) std::ignore = pwrite(shared_, &word, bytes, board_place(device));
}

}  // namespace meshax::detail

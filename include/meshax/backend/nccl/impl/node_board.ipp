#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <tuple>

#include <meshax/backend/nccl/node_board.hpp>
#include <meshax/backend/nccl/stamp.hpp>
#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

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

void node_board::share(const address& other) {
  const std::string path = concat("/proc/", other.process, "/fd/", other.file);
  // In another container, that number is some other process's.
  char target[64] = {};
  if (readlink(path.c_str(), target, sizeof(target) - 1) < 0) return;
  if (std::string_view(target).starts_with(concat("/memfd:meshax-", other.key)))
    shared_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
}

void node_board::write(std::string_view notice) const {
  if (file() < 0 || read()) return;
  const stamp word = stamp::of(stamp::stopped, notice);
  std::ignore = pwrite(file(), &word, sizeof(word), 0);
}

std::optional<std::string> node_board::read() const {
  stamp word;
  if (file() < 0 || pread(file(), &word, sizeof(word), 0) != static_cast<ssize_t>(sizeof(word)) || !word.load())
    return std::nullopt;
  return static_cast<const char*>(word.text);
}

}  // namespace meshax::detail

#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include <meshax/checkpoint/unheard_save.hpp>
#include <meshax/core/error.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

unheard_save::unheard_save(std::string path, std::chrono::milliseconds patience)
    : path_(std::move(path)), patience_(patience), process_(::getpid()) {
  const std::lock_guard lock(all().mutex);
  require(all().watches_exit || std::atexit(at_exit) == 0,
          "save_checkpoint: cannot register a handler for the program's exit");
  all().watches_exit = true;
  all().saves.insert(this);
}

unheard_save::~unheard_save() {
  const std::lock_guard lock(all().mutex);
  if (all().saves.erase(this) != 0) report();
}

void unheard_save::finish(std::string failure) {
  failure_ = std::move(failure);
  finished_ = true;
}

void unheard_save::hear() {
  const std::lock_guard lock(all().mutex);
  all().saves.erase(this);
}

void unheard_save::at_exit() {
  {
    const std::lock_guard lock(all().mutex);
    all().watches_exit = false;  // A global's destructor may start one more save.
    for (const unheard_save* save : std::exchange(all().saves, {})) {
      if (save->process_ != ::getpid()) continue;
      poll_for(save->patience_, [save] { return save->finished(); }, {{}, std::chrono::milliseconds(5)});
      save->report();
    }
    if (all().failed_process != ::getpid()) return;
  }
#ifdef __GLIBC__
  std::exit(EXIT_FAILURE);  // glibc goes on with the remaining handlers and destructors, and takes the last status.
#else
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
#endif
}

void unheard_save::report() const {
  const bool ended = finished();
  if (process_ != ::getpid() || (ended && failure_.empty())) return;
  all().failed_process = process_;
  std::fprintf(stderr, "meshax: the save of %s failed and nothing waited for it, so the exit status will be 1: %s\n",
               path_.c_str(), ended ? failure_.c_str() : "it passed the deadline while the program was exiting");
}

}  // namespace meshax::detail

#pragma once

#include <meshax/backend/nccl/stall_guard.hpp>

namespace meshax::detail {

stall_guard::stall_guard(communicators& comms, int slot, const stream_pair& streams, post_log& log, stamp_book* stamps,
                         std::chrono::milliseconds deadline)
    : comms_(comms),
      slot_(slot),
      ordinal_(streams.backend()->ordinal()),
      stream_(streams.uncaptured()),
      log_(log),
      stamps_(stamps),
      deadline_(deadline),
      thread_([this] { guard(); }) {
  started_.wait(false);
}

stall_guard::~stall_guard() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

std::uint64_t stall_guard::stream_query::take() {
  thread.join();
  answered = false;
  if (failure) std::rethrow_exception(failure);
  return finished;
}

void stall_guard::guard() noexcept {
  stream_query query;
  try {
    enter_gpu();
    announce_start();
    watch(query);
  } catch (const std::exception& cause) {
    const bool noticed_here = !comms_.is_broken();
    const std::string_view reason = comms_.break_off(cause.what());
    if (stamps_ != nullptr && noticed_here) stamps_->tell_node(reason);
    announce_start();
    stamps_ == nullptr ? comms_.abort_all(reason) : wind_up(reason);
  }
}

void stall_guard::watch(stream_query& query) {
  using namespace std::chrono_literals;
  constexpr auto period = 50ms;
  // A device's thread that is not stuck gives up first, and can say what it was waiting for.
  constexpr auto grace = 500ms;
  std::uint64_t seen = 0;
  std::uint64_t finished = 0;
  auto waited = 0ms;
  while (!stops_within(period)) {
    // Whatever has been posted, since a graph of the caller's runs without a word to us.
    if (stamps_ != nullptr) stamps_->check();
    comms_.check_unbroken();
    if (query.answered) finished = query.take();
    const std::uint64_t posts = posts_.load(std::memory_order_acquire);
    // A device that goes on posting is not stuck, and is left alone.
    waited = std::exchange(seen, posts) == posts ? waited + period : std::chrono::milliseconds(0);
    if (waited == 0ms || finished == posts) continue;
    if (stamps_ != nullptr && waited > 2 * period) stamps_->check_stalled();
    comms_.check_health(slot_);
    if (waited > deadline_ + grace) {
      deadline(deadline_).expire("waiting for a transfer", log_.awaited(), ": a kernel or a peer has stalled");
    }
    if (!query.thread.joinable()) query.thread = std::thread([this, &query, posts] { answer(query, posts); });
  }
}

void stall_guard::wind_up(std::string_view reason) {
  using namespace std::chrono_literals;
  stamps_->withdraw(reason);
  for (int left = 2 * lingering_polls; left > 0 && comms_.can_still_send(slot_) && !stops_within(1ms); --left)
    stamps_->release_stream();
  comms_.abort_all(reason);
  // An aborted kernel may still write over a stamp.
  while (!stops_within(stamps_->release_stream() ? 1ms : 50ms)) continue;
}

bool stall_guard::stops_within(std::chrono::milliseconds period) {
  std::unique_lock lock(mutex_);
  return stop_.wait_for(lock, period, [this] { return stopping_; });
}

void stall_guard::answer(stream_query& query, std::uint64_t posts) noexcept {
  try {
    enter_gpu();
    const bool idle = is_idle(stream_);
    if (!idle) log_.refresh();
    query.finished = idle ? posts : 0;
  } catch (...) {
    query.failure = std::current_exception();
  }
  query.answered = true;
}

void stall_guard::enter_gpu() const {
  check_cuda(cudaSetDevice(ordinal_), "cudaSetDevice");
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
}

}  // namespace meshax::detail

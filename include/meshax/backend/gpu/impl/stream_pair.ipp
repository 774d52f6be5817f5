#pragma once

#include <meshax/backend/gpu/stream_pair.hpp>

namespace meshax::detail {

capture stream_pair::open_post() {
  const capture current = capture_on(backend_->stream());
  if (current && !captured_) captured_ = std::make_unique<track>();
  now_ = current ? captured_.get() : &uncaptured_;
  if (std::exchange(now_->capture_id, current.id) != current.id) now_->joined = now_->posts;
  return current;
}

ticket stream_pair::close_post() {
  record_event(now_->passed[(now_->posts + 1) % events], communication());
  ++now_->posts;
  return latest();
}

void stream_pair::join(ticket posted) {
  track& from = (posted & in_capture) == 0 ? uncaptured_ : *captured_;
  posted &= ~in_capture;
  if (posted <= from.joined) return;
  require(capture_on(backend_->stream()).id == from.capture_id,
          "a collective cannot be half captured in a CUDA graph; start it and wait for it within the same capture");
  wait_for_event(backend_->stream(), from.passed[posted % events]);
  from.joined = posted;
}

void stream_pair::rejoin_capture() noexcept {
  if (!captured_ || !capture_or_none(captured_->stream.get())) return;
  ignore_cuda(cudaEventRecord(captured_->ready.get(), captured_->stream.get()));
  ignore_cuda(cudaStreamWaitEvent(backend_->stream(), captured_->ready.get(), 0));
}

std::unique_ptr<stream_timer> stream_pair::make_timer() const {
  return std::make_unique<event_timer>(backend_->stream(), uncaptured());
}

stream_pair::track::track() {
  for (owned_event& event : passed) event = make_event();
}

void enqueue_together(device_threads& threads, const operation& op, const device_group& group,
                      function_ref<void()> enqueue) {
  const int me = group.members[group.me];
  threads.meet(me, group.members, [&] { return concat("waiting in ", op, " for the rest of its group"); });
  try {
    enqueue();
  } catch (...) {
    threads.part(me, group.members, true);
    throw;
  }
  if (threads.part(me, group.members, false)) throw run_aborted{};
}

}  // namespace meshax::detail

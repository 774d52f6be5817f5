#pragma once

#include <algorithm>

#include <meshax/backend/gpu/ordered_memory.hpp>

namespace meshax::detail {

ordered_memory::~ordered_memory() {
  const beside_captures scope;
  ignore_cuda(cudaStreamSynchronize(compute_));
  wait_for_graphs([&] { return graphs_.all_gone(); });
  collect();
}

std::byte* ordered_memory::allocate(std::size_t bytes) {
  const capture current = capture_on(compute_);
  if (!current) collect();
  std::unique_lock lock(mutex_);
  const bool guest_captured = !current && static_cast<bool>(obstacle_among_guests());
  std::byte* data = current          ? allocate_for(current, bytes)
                    : guest_captured ? allocate_aside(bytes)
                                     : source_.allocate(compute_, bytes);
  try {
    for (const caller_stream& guest : guests_) {
      if (shares(current, guest)) order(compute_, guest.get());
    }
  } catch (const error&) {
    lock.unlock();
    release({data, bytes});
    throw;
  }
  return data;
}

void ordered_memory::release(graph_memory::holding dropped) noexcept {
  const beside_captures scope;
  std::unique_lock lock(mutex_);
  const capture current = capture_or_none(compute_);
  for (const caller_stream& guest : guests_) follow_locked(current, guest);
  try {
    if (graphs_.keep(current ? current : obstacle_among_guests(), dropped)) return;
  } catch (const error&) {
    // Without a word from the graph, there is no safe time.
    return;
  }
  for (const owned_event& event : std::exchange(owed_, {})) {
    if (cudaStreamWaitEvent(compute_, event.get(), 0) != cudaSuccess) ignore_cuda(cudaEventSynchronize(event.get()));
  }
  if (dropped.data != nullptr) return source_.deallocate(compute_, dropped.data, dropped.bytes);
  lock.unlock();
  ignore_cuda(cudaStreamSynchronize(compute_));
}

void ordered_memory::collect() noexcept {
  postponed::resume(compute_);
  std::unique_lock lock(mutex_);
  std::vector<graph_memory::holding> released = graphs_.take_released();
  lock.unlock();
  for (graph_memory::holding& each : released) release(std::move(each));
}

void ordered_memory::join_with(cudaStream_t other, bool entering) {
  postponed::resume(other);
  const std::lock_guard lock(mutex_);
  const caller_stream guest(other);
  if (const auto found = std::ranges::find(guests_, guest); !entering && found != guests_.end()) guests_.erase(found);
  const current_gpu scope(ordinal_);
  const capture theirs = capture_on(other);
  const capture ours = capture_on(compute_);
  require(!theirs || !ours || theirs == ours, "the caller's stream and the device's are in different captures");
  require(!ours || !is_legacy(other), "the default stream cannot be captured in a CUDA graph; give another stream");
  if (theirs) graphs_.life_of(theirs);
  if (theirs || !ours) order(other, compute_);
  if (ours || !theirs) order(compute_, other);
  if (entering) guests_.push_back(guest);
}

void ordered_memory::precede(const caller_stream& other) {
  postponed::resume(other.get());
  const std::lock_guard lock(mutex_);
  const current_gpu scope(ordinal_);
  require_same_capture(compute_, other.get());
  order(compute_, other.get());
}

void ordered_memory::follow(const caller_stream& other) noexcept {
  const std::lock_guard lock(mutex_);
  follow_locked(capture_or_none(compute_), other);
}

void ordered_memory::follow(ordered_memory& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  record_event(other.joint_, other.compute_);
  wait_for_event(compute_, other.joint_);
}

graph_life ordered_memory::life_of(const capture& current) {
  const std::lock_guard lock(mutex_);
  return graphs_.life_of(current);
}

std::byte* ordered_memory::allocate_for(const capture& current, std::size_t bytes) {
  if (std::byte* spare = graphs_.reuse(current, bytes)) return spare;
  std::byte* data = allocate_aside(bytes);
  graphs_.note_allocation(current, data);
  return data;
}

std::byte* ordered_memory::allocate_aside(std::size_t bytes) {
  const beside_captures beside;
  const current_gpu scope(ordinal_);
  if (!aside_) aside_ = make_stream(false);
  std::byte* data = source_.allocate(aside_.get(), bytes);
  const cudaError_t status = cudaStreamSynchronize(aside_.get());
  if (status != cudaSuccess) source_.deallocate(aside_.get(), data, bytes);
  check_cuda(status, "cudaStreamSynchronize");
  return data;
}

capture ordered_memory::obstacle_among_guests() const {
  for (const caller_stream& guest : guests_) {
    const current_gpu scope(ordinal_);
    if (const capture theirs = obstacle_on(guest.get())) return theirs;
  }
  return {};
}

void ordered_memory::follow_locked(const capture& current, const caller_stream& other) noexcept {
  capture theirs = current;
  try {
    const current_gpu scope(ordinal_);
    theirs = obstacle_on(other.get());
    if (theirs == current && current.id != capture::broken) return order(other.get(), compute_);
    if (theirs) return;
    owned_event done = make_event();
    record_event(done, other.get());
    owed_.push_back(std::move(done));
  } catch (const error&) {
    if (!theirs) ignore_cuda(cudaStreamSynchronize(other.get()));
  }
}

void ordered_memory::order(cudaStream_t earlier, cudaStream_t later) {
  // The default stream's handle means that of the current GPU.
  const current_gpu scope(ordinal_);
  record_event(joint_, earlier);
  wait_for_event(later, joint_);
}

}  // namespace meshax::detail

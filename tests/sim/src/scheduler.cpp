#include "scheduler.hpp"

#include "capture.hpp"
#include "deadlock.hpp"

namespace sim::detail {
namespace {

using namespace std::chrono_literals;

/// Bounds the memory held by frees that have not run yet.
constexpr std::size_t max_queued = 1024;

std::function<bool()> is_finished(const work_set& work) {
  return [work] { return the_machine().finished.contains(work); };
}

/// The host now knows that `work` has finished.
void observe(const work_set& work) {
  machine& m = the_machine();
  m.observed.add(work);
  std::set<int> awaited;
  std::erase_if(m.readbacks, [&](const operation_id& op) {
    if (work[op.slot] < op.number) return false;
    awaited.insert(op.where.gpu);
    return true;
  });
  for (const int gpu : awaited) ++m.counted[gpu].host_waits;
}

void report_sticky_error(int gpu) {
  const cudaError_t error = the_machine().sticky_errors[gpu];
  expect(error == cudaSuccess, error);
}

}  // namespace

std::shared_ptr<stream> new_stream(context where, bool blocking) {
  machine& m = the_machine();
  auto slot = std::ranges::find_if(
      m.slots, [](const std::shared_ptr<stream>& s) { return s.use_count() == 1 && !s->is_null && s->queue.empty(); });
  if (slot == m.slots.end()) slot = m.slots.emplace(slot);
  auto s = *slot = std::make_shared<stream>();
  s->where = where;
  s->slot = static_cast<std::size_t>(slot - m.slots.begin());
  s->blocking = blocking;
  s->priority = m.random();
  return s;
}

std::shared_ptr<stream> find_stream(cudaStream_t handle) {
  machine& m = the_machine();
  if (handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread)
    return lookup(m.streams, handle);
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  if (handle == cudaStreamPerThread) {
    auto& own = m.per_thread_streams[{std::this_thread::get_id(), current().gpu}];
    return own ? own : own = new_stream(current(), true);
  }
  if (capture* blocking = blocking_capture(current()))
    require_of_capture(*blocking, false, cudaErrorStreamCaptureImplicit, "the legacy stream would depend on a capture");
  for (const auto& s : m.slots) {
    if (s->is_null && s->where == current()) return s;
  }
  auto s = new_stream(current(), true);
  s->is_null = true;
  return s;
}

const work_set& stream_contents(stream& s) {
  if (!s.blocking) return s.contents;
  for (const auto& other : the_machine().slots) {
    if (other->where == s.where && other->blocking && other->is_null != s.is_null) s.contents.add(other->contents);
  }
  return s.contents;
}

void enqueue(stream& s, const char* name, std::function<progress(const operation&)> run, bool is_transfer) {
  if (s.capturing) return add_node(s, [=](stream& lane) { enqueue(lane, name, run, is_transfer); });
  machine& m = the_machine();
  work_set after = stream_contents(s);
  after.add(m.observed);
  const std::uint64_t number = m.finished[s.slot] + s.queue.size() + 1;
  s.contents.add(s.slot, number);
  s.queue.push_back(
      {{name, s.where, s.slot, number}, std::move(after), std::move(run), is_transfer ? ++m.transfers : 0});
  ++m.queued;
  changed();
  while (m.queued > max_queued && step()) continue;
}

work_set process_work(int gpu) {
  work_set work;
  for (const auto& s : the_machine().slots) {
    if (s->where.process == current().process && (gpu < 0 || s->where.gpu == gpu)) work.add(s->contents);
  }
  return work;
}

void shuffle_priorities() {
  for (const auto& s : the_machine().slots) s->priority = the_machine().random();
}

// Strict priorities starve a stream for as long as any other can run, which a fair random choice almost never does.
bool step() {
  machine& m = the_machine();
  if (m.queued == 0) return false;
  if (one_in(64)) shuffle_priorities();
  std::vector<stream*> ready;
  for (const auto& s : m.slots) {
    if (!s->queue.empty() && m.finished.contains(s->queue.front().after)) ready.push_back(s.get());
  }
  std::ranges::sort(
      ready, {}, [&](stream* s) { return std::pair(m.opts.lazy_transfers && s->queue.front().transfer, s->priority); });
  for (stream* s : ready) {
    const operation& op = s->queue.front();
    const progress made = op.run(op);
    if (made == progress::none) continue;
    if (made == progress::done) {
      m.finished.add(op.slot, op.number);
      if (op.transfer != 0) ++m.finished_transfers[op.where.gpu];
      s->queue.pop_front();
      --m.queued;
    }
    changed();
    return true;
  }
  return false;
}

bool block_until(const std::function<bool()>& done) {
  const std::int64_t deadlocks = the_machine().deadlocks;
  while (the_machine().deadlocks == deadlocks) {
    if (done()) return true;
    if (step()) continue;
    note_stalled_thread();
    sleep_until_changed(2ms);
  }
  return false;
}

bool poll(const std::function<bool()>& done) {
  const bool dawdle = one_in(3);
  while (!done()) {
    if (!step()) {
      note_stalled_thread();
      sleep_until_changed(200us);
      return false;
    }
    if (dawdle) return false;
  }
  return true;
}

void drain(const work_set& work) { expect(block_until(is_finished(work)), cudaErrorLaunchTimeout); }

void synchronize_implicitly() { drain(process_work()); }

void synchronize_to_allocate() {
  const auto entry = the_machine().allocating.insert(current().process);
  const bool drained = block_until(is_finished(process_work()));
  the_machine().allocating.erase(entry);
  changed();
  expect(drained, cudaErrorLaunchTimeout);
}

bool may_launch(context where) {
  const machine& m = the_machine();
  return !m.allocating.contains(where.process) && !(m.hold_launch && m.hold_launch(where.gpu));
}

// By value, since other threads can add to a stream or event while this one sleeps.
void synchronize(work_set work, int gpu) {
  unsafe_call();
  drain(work);
  observe(work);
  report_sticky_error(gpu);
}

void query(const work_set& work, int gpu) {
  unsafe_call();
  const bool ready = poll(is_finished(work));
  if (ready) observe(work);
  report_sticky_error(gpu);
  expect(ready, cudaErrorNotReady);
}

}  // namespace sim::detail

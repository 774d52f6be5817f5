// Streams and events.

#include "capture.hpp"
#include "machine.hpp"
#include "scheduler.hpp"

using namespace sim::detail;

namespace {

cudaStream_t create_stream(unsigned flags) {
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  require(flags <= cudaStreamNonBlocking, cudaErrorInvalidValue, "invalid argument", "unknown flags");
  return the_machine().streams.add(new_stream(current(), flags == cudaStreamDefault));
}

cudaEvent_t create_event(unsigned flags) {
  expect(valid_gpu(current().gpu), cudaErrorNoDevice);
  require(flags <= (cudaEventBlockingSync | cudaEventDisableTiming), cudaErrorInvalidValue, "invalid argument",
          "unknown flags");
  auto created = std::make_shared<event>();
  created->where = current();
  created->timed = (flags & cudaEventDisableTiming) == 0;
  return the_machine().events.add(std::move(created));
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* pStream) {
  return cuda_call(__func__, [&] { *pStream = create_stream(cudaStreamDefault); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return cuda_call(__func__, [&] { *pStream = create_stream(flags); });
}

// A priority is a hint, so the schedule ignores it.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return cuda_call(__func__, [&] { *pStream = create_stream(flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const machine_lock lock;
  const auto s = the_machine().streams.find(stream);
  if (!s || !s->capturing) return destroy(__func__, the_machine().streams, stream);
  return cuda_call(__func__, [&] { refuse_if_capturing(*s, "the stream is capturing"); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(stream);
    refuse_if_capturing(*s, "the stream is capturing");
    query(stream_contents(*s), s->where.gpu);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(stream);
    refuse_if_capturing(*s, "the stream is capturing");
    synchronize(stream_contents(*s), s->where.gpu);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return cuda_call(__func__, [&] {
    machine& m = the_machine();
    require(flags == cudaEventWaitDefault, cudaErrorInvalidValue, "invalid argument", "unknown flags");
    const auto s = find_stream(stream);
    const auto e = lookup(m.events, event);
    if (s->capturing || e->captured_in) return wait_in_capture(*s, *e);
    work_set already = stream_contents(*s);
    already.add(m.observed);
    const bool adds_order = !already.contains(e->contents);
    const bool dropped = m.drop_wait && m.drop_wait({stream, e->recorded_on, adds_order});
    if (adds_order && !dropped) s->contents.add(e->contents);
  });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  return cuda_call(__func__, [&] {
    enqueue(*find_stream(stream), call_name(), [fn, userData](const operation& /*op*/) {
      fn(userData);
      return progress::done;
    });
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cuda_call(__func__, [&] { *event = create_event(cudaEventDefault); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return cuda_call(__func__, [&] { *event = create_event(flags); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(__func__, the_machine().events, event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    const auto s = find_stream(stream);
    const auto e = lookup(the_machine().events, event);
    require(e->where == s->where, cudaErrorInvalidResourceHandle, "wrong device",
            "the event and the stream belong to different GPUs");
    e->captured_in = s->capturing;
    e->contents = s->capturing ? s->captured : stream_contents(*s);
    e->recorded_on = stream;
    e->recorded_at = std::chrono::steady_clock::now();
  });
}

// Simulated work takes no time, so this is the time between the two records on the host.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return cuda_call(__func__, [&] {
    const auto first = lookup(the_machine().events, start);
    const auto last = lookup(the_machine().events, end);
    for (const auto& e : {first, last}) {
      require(e->timed && e->recorded_at != std::chrono::steady_clock::time_point{} && e->where == first->where,
              cudaErrorInvalidResourceHandle, "invalid argument", "both events must be timed, recorded and of one GPU");
      refuse_if_captured(*e);
      query(e->contents, e->where.gpu);
    }
    *ms = std::chrono::duration<float, std::milli>(last->recorded_at - first->recorded_at).count();
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return cuda_call(__func__, [&] {
    const auto e = lookup(the_machine().events, event);
    refuse_if_captured(*e);
    query(e->contents, e->where.gpu);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return cuda_call(__func__, [&] {
    const auto e = lookup(the_machine().events, event);
    refuse_if_captured(*e);
    synchronize(e->contents, e->where.gpu);
  });
}

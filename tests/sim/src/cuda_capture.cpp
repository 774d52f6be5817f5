// Beginning and ending a capture, and what it forbids.

#include "capture.hpp"
#include "scheduler.hpp"

namespace sim::detail {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

void enter(stream& s, const std::shared_ptr<capture>& joined) {
  s.capturing = joined;
  s.captured = {};
  s.lane = joined->lanes.size();
  joined->lanes.push_back(&s);
  joined->recorded.lock()->lanes.push_back(s.where);
}

void expect_valid(const capture& c) { expect(!c.invalid, cudaErrorStreamCaptureInvalidated); }

}  // namespace

void require_of_capture(capture& broken, bool rule_kept, cudaError_t error, std::string_view details) {
  broken.invalid = broken.invalid || !rule_kept;
  require(rule_kept, error, "capture", details);
}

void refuse_if_capturing(const stream& s, std::string_view details) {
  if (s.capturing) require_of_capture(*s.capturing, false, cudaErrorStreamCaptureUnsupported, details);
}

void refuse_if_captured(const event& e) {
  if (e.captured_in) require_of_capture(*e.captured_in, false, cudaErrorCapturedEvent, "the event was captured");
}

void unsafe_call() {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& s : the_machine().slots) {
    if (!s->capturing || s->where.process != current().process) continue;
    capture& c = *s->capturing;
    const bool barred = c.thread == std::this_thread::get_id()
                            ? c.mode != cudaStreamCaptureModeRelaxed
                            : c.mode == cudaStreamCaptureModeGlobal && thread_mode == cudaStreamCaptureModeGlobal;
    require_of_capture(c, !barred, cudaErrorStreamCaptureUnsupported, "an unsafe call during a capture");
  }
}

capture* blocking_capture(context where) {
  for (const auto& s : the_machine().slots) {
    if (s->capturing && s->blocking && s->where == where) return s->capturing.get();
  }
  return nullptr;
}

void add_node(stream& s, std::function<void(stream&)> enqueue_on) {
  capture& c = *s.capturing;
  expect_valid(c);
  c.recorded.lock()->nodes.push_back({s.lane, s.captured, std::move(enqueue_on)});
  c.all.add(s.lane, c.all[s.lane] + 1);
  s.captured.add(s.lane, c.all[s.lane]);
}

void wait_in_capture(stream& s, const event& e) {
  if (!e.captured_in) {
    return require_of_capture(*s.capturing, false, cudaErrorStreamCaptureIsolation,
                              "a capturing stream waits for an event from outside the capture");
  }
  capture& c = *e.captured_in;
  require_of_capture(c, !c.ended, cudaErrorInvalidValue, "the event belongs to a capture that has ended");
  require_of_capture(c, !s.is_null, cudaErrorStreamCaptureImplicit, "the legacy stream cannot be captured");
  if (!s.capturing) enter(s, e.captured_in);
  require_of_capture(*s.capturing, s.capturing == e.captured_in, cudaErrorStreamCaptureMerge,
                     "the event belongs to another capture");
  expect_valid(c);
  s.captured.add(e.contents);
}

}  // namespace sim::detail

using namespace sim::detail;

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return cuda_call(__func__, [&] { std::swap(thread_mode, *mode); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return cuda_call(__func__, [&] {
    static unsigned long long last_id = 0;
    const auto s = find_stream(stream);
    require(!s->is_null, cudaErrorStreamCaptureUnsupported, "capture", "the legacy stream cannot be captured");
    require(!s->capturing, cudaErrorIllegalState, "capture", "the stream is already capturing");
    const auto recorded = std::make_shared<graph>();
    recorded->where = s->where;
    const auto begun = std::make_shared<capture>();
    *begun = {last_id++, mode, std::this_thread::get_id(), the_machine().graphs.add(recorded), recorded};
    enter(*s, begun);
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  *pGraph = nullptr;
  const auto body = [&] {
    machine& m = the_machine();
    const auto s = find_stream(stream);
    const auto c = s->capturing;
    require(c != nullptr, cudaErrorIllegalState, "capture", "the stream is not capturing");
    require(c->lanes.front() == s.get(), cudaErrorStreamCaptureUnmatched, "capture", "it began on another stream");
    require(c->mode == cudaStreamCaptureModeRelaxed || c->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread, "capture", "it began on another thread");
    const bool joined = s->captured.contains(c->all);
    c->ended = true;
    for (sim::detail::stream* lane : c->lanes) lane->capturing = nullptr;
    if (c->invalid || !joined) m.graphs.erase(c->handle);
    expect_valid(*c);
    require(joined, cudaErrorStreamCaptureUnjoined, "capture", "a stream has work that was never joined");
    *pGraph = c->handle;
  };
  return cuda_call(__func__, body, on_failure::still_run);
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* captureStatus_out,
                                     unsigned long long* id_out, cudaGraph_t* graph_out,
                                     const cudaGraphNode_t** dependencies_out,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData** /*edgeData_out*/,
#endif
                                     size_t* numDependencies_out) {
  return cuda_call("cudaStreamGetCaptureInfo", [&] {
    require(dependencies_out == nullptr && numDependencies_out == nullptr, cudaErrorNotSupported, "unsupported",
            "the simulator has no handles for a graph's nodes");
    const bool legacy = stream == nullptr || stream == cudaStreamLegacy;
    expect(!legacy || blocking_capture(current()) == nullptr, cudaErrorStreamCaptureImplicit);
    const auto c = find_stream(stream)->capturing;
    *captureStatus_out = !c           ? cudaStreamCaptureStatusNone
                         : c->invalid ? cudaStreamCaptureStatusInvalidated
                                      : cudaStreamCaptureStatusActive;
    if (*captureStatus_out != cudaStreamCaptureStatusActive) return;
    if (id_out != nullptr) *id_out = c->id;
    if (graph_out != nullptr) *graph_out = c->handle;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return cudaStreamGetCaptureInfo(stream, pCaptureStatus);
}

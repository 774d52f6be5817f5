#include <array>
#include <future>

#include "fixture.hpp"

namespace sim::test {
namespace {

cudaGraphExec_t end_and_instantiate(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  ok(cudaStreamEndCapture(stream, &graph));
  ok(cudaGraphInstantiateWithFlags(&instance, graph));
  ok(cudaGraphDestroy(graph));
  return instance;
}

}  // namespace

TEST_CASE("captured work runs at each launch, ordered only by the graph's edges") {
  const bool ordered = GENERATE(true, false);
  reset();
  const cudaStream_t origin = new_stream();
  const cudaStream_t branch = new_stream();
  int* data = upload(std::vector{1, 0, 0}, origin);
  ok(cudaStreamBeginCapture(origin, cudaStreamCaptureModeGlobal));
  ok(cudaStreamWaitEvent(branch, recorded(origin)));
  ok(launch_kernel({1, 1}, origin, assign{data + 1, data}));
  if (ordered) ok(cudaStreamWaitEvent(branch, recorded(origin)));
  ok(cudaMemcpyAsync(data + 2, data + 1, sizeof(int), cudaMemcpyDefault, branch));
  ok(cudaStreamWaitEvent(origin, recorded(branch)));
  const cudaGraphExec_t instance = end_and_instantiate(origin);
  CHECK(download(data, 3, origin) == std::vector{1, 0, 0});
  ok(cudaGraphLaunch(instance, origin));
  if (ordered) CHECK(download(data, 3, origin) == std::vector{1, 1, 1});
  CHECK(broken_rules() == (ordered ? "" : "race"));
}

TEST_CASE("what a capture forbids is a violation, and leaves no graph") {
  using streams = std::array<cudaStream_t, 2>;
  static int* data = nullptr;
  static cudaEvent_t earlier = nullptr;
  const std::pair<cudaError_t, cudaError_t (*)(streams)> mistakes[] = {
      {cudaErrorStreamCaptureUnsupported, [](streams s) { return cudaStreamQuery(s[0]); }},
      {cudaErrorStreamCaptureUnsupported, [](streams s) { return cudaStreamSynchronize(s[1]); }},
      {cudaErrorStreamCaptureUnsupported, [](streams s) { return cudaFreeAsync(data, s[1]); }},
      {cudaErrorStreamCaptureUnsupported,
       [](streams s) { return cudaMemcpyAsync(data, &s, sizeof(int), cudaMemcpyDefault, s[0]); }},
      {cudaErrorStreamCaptureUnsupported,
       [](streams /*s*/) { return std::async(std::launch::async, cudaEventQuery, earlier).get(); }},
      {cudaErrorInvalidValue, [](streams s) { return cudaFreeAsync(data, s[0]); }},
      {cudaErrorCapturedEvent, [](streams s) { return cudaEventQuery(recorded(s[0])); }},
      {cudaErrorStreamCaptureIsolation, [](streams s) { return cudaStreamWaitEvent(s[0], earlier); }},
      {cudaErrorStreamCaptureImplicit, [](streams /*s*/) { return cudaMemsetAsync(data, 0, 1, nullptr); }},
      {cudaErrorStreamCaptureMerge,
       [](streams s) {
         ok(cudaStreamBeginCapture(s[1], cudaStreamCaptureModeRelaxed));
         return cudaStreamWaitEvent(s[0], recorded(s[1]));
       }},
      {cudaSuccess,  // never joined
       [](streams s) {
         ok(cudaStreamWaitEvent(s[1], recorded(s[0])));
         return cudaMemsetAsync(data, 0, 1, s[1]);
       }},
  };
  for (const auto& [error, mistake] : mistakes) {
    CAPTURE(error);
    reset();
    const streams s{new_stream(cudaStreamDefault), new_stream()};
    data = device_array(1, s[0]);
    earlier = recorded(s[1]);
    ok(cudaStreamBeginCapture(s[0], cudaStreamCaptureModeGlobal));
    CHECK(mistake(s) == error);
    cudaGraph_t graph = nullptr;
    CHECK(cudaStreamEndCapture(s[0], &graph) ==
          (error == cudaSuccess ? cudaErrorStreamCaptureUnjoined : cudaErrorStreamCaptureInvalidated));
    CHECK(graph == nullptr);
    CHECK(broken_rules() == "capture");
  }
}

TEST_CASE("a communicator does not end while a graph has captured it") {
  reset({.patience = 50ms});
  ncclUniqueId id{};
  ncclComm_t comm = nullptr;
  ok(ncclGetUniqueId(&id));
  ok(ncclCommInitRank(&comm, 1, id, 0));
  const cudaStream_t stream = new_stream();
  int* data = upload(std::vector{1}, stream);
  ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ok(ncclAllReduce(data, data, 1, ncclInt32, ncclSum, comm, stream));
  const cudaGraphExec_t instance = end_and_instantiate(stream);
  const bool destroyed = GENERATE(true, false);
  if (destroyed) ok(cudaGraphExecDestroy(instance));
  (void)ncclCommAbort(comm);
  CHECK(broken_rules() == (destroyed ? "" : "deadlock"));
}

}  // namespace sim::test

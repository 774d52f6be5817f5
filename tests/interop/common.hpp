#pragma once

#include <functional>
#include <vector>

#include "support/machine.hpp"

namespace test::interop {

using mx::index_t;
using ints = std::vector<int>;
using split = mx::spec<x>;
using int_array = mx::sharded_array<int, split, line_mesh>;

struct twice {
  MESHAX_HOST_DEVICE int operator()(int value) const { return 2 * value; }
};

inline int* first_of(int_array& array) { return array.local_shard(0).data_handle(); }

/// What another library would read at `data`, on its own stream.
inline ints read_on([[maybe_unused]] platform::stream stream, const void* data, index_t count) {
  ints values(count);
#ifdef MESHAX_TEST_GPU
  mx::detail::check_cuda(cudaMemcpyAsync(values.data(), data, count * sizeof(int), cudaMemcpyDefault, stream),
                         "a copy");
  mx::detail::check_cuda(cudaStreamSynchronize(stream), "a wait");
#else
  std::copy_n(static_cast<const int*>(data), count, values.begin());
#endif
  return values;
}

#ifdef MESHAX_TEST_GPU

inline void ok(cudaError_t status) { mx::detail::check_cuda(status, "a test's call"); }

/// What `calls` enqueue on `stream`.
class own_graph {
 public:
  own_graph(cudaStream_t stream, cudaStreamCaptureMode mode, const std::function<void()>& calls) {
    cudaGraph_t graph = nullptr;
    ok(cudaStreamBeginCapture(stream, mode));
    calls();
    ok(cudaStreamEndCapture(stream, &graph));
    ok(cudaGraphInstantiateWithFlags(&instance_, graph, 0));
    ok(cudaGraphDestroy(graph));
  }
  own_graph(const own_graph&) = delete;
  own_graph& operator=(const own_graph&) = delete;
  ~own_graph() { (void)cudaGraphExecDestroy(instance_); }

  void launch(cudaStream_t stream) const { ok(cudaGraphLaunch(instance_, stream)); }

 private:
  cudaGraphExec_t instance_ = nullptr;
};

#endif

}  // namespace test::interop

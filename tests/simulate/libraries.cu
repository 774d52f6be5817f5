// A user's program for scripts/simulate: meshax with a lambda, a collective over NCCL, Thrust and a checkpoint.

#include <cstdio>
#include <vector>

#include <thrust/device_vector.h>
#include <thrust/reduce.h>

#include <meshax/meshax.hpp>
#ifdef WITH_CHECKPOINT
#include <meshax/checkpoint.hpp>
#endif

namespace mx = meshax;

struct data : mx::axis<"data"> {};

int main() {
  const auto mesh = mx::make_mesh<data>(mx::gpu::devices());
  const auto values = mx::shard<mx::spec<data>>(mesh, std::vector{1, 2, 3, 4, 5, 6, 7, 8});
  const auto squares = mx::vmap([] __device__(int value) -> int { return value * value; })(values);
  const auto sums =
      mx::shard_map<mx::spec<data>>([](auto& device, auto block) { return mx::psum<data>(device, block); })(squares);
#ifdef WITH_CHECKPOINT
  mx::save_checkpoint("saved", 0, {{"sums", sums}});
#endif
  const thrust::device_vector<int> all(mx::to_host(sums).to_vector());
  std::printf("%d\n", thrust::reduce(all.begin(), all.end()));
}

// Maps on one GPU, each beside CUB where that has the same job, and beside a copy that moves as many bytes.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_segmented_reduce.cuh>
#if __has_include(<cub/device/device_transform.cuh>)
#include <cub/device/device_transform.cuh>
#define HAS_DEVICE_TRANSFORM
#endif

#include "gpu_costs/map_cases.hpp"
#include "jax_peer.hpp"

namespace bench::maps {

constexpr index_t usual_count = index_t{1} << 26;
constexpr double target = 0.95;

struct square {
  __host__ __device__ float operator()(float x) const { return x * x; }
};

struct row_start {
  int width;
  __host__ __device__ int operator()(int row) const { return row * width; }
};

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  return {static_cast<std::byte*>(memory), cudaFree};
}

/// The CUB of CUDA 12.4 has no transform.
struct cub_peers : no_peers {
#ifdef HAS_DEVICE_TRANSFORM
  template <class F, class Out, class... Ins>
  static action transform(F f, index_t count, Out* out, Ins*... ins) {
    return [=] { check(cub::DeviceTransform::Transform(cuda::std::tuple(ins...), out, static_cast<int>(count), f)); };
  }
#endif

  static action squared_norms(const float* rows, float* norms, index_t count, int width) {
    const auto reduce = [=](void* scratch, std::size_t bytes) {
      const auto starts = thrust::make_transform_iterator(thrust::make_counting_iterator(0), row_start{width});
      check(cub::DeviceSegmentedReduce::Sum(scratch, bytes, thrust::make_transform_iterator(rows, square{}), norms,
                                            static_cast<int>(count), starts, starts + 1));
      return bytes;
    };
    const std::size_t bytes = reduce(nullptr, 0);
    return [=, scratch = allocate(bytes + 1)] { reduce(scratch.get(), bytes); };
  }
};

class comparison {
 public:
  /// A tiny count is a rehearsal, whose figures mean nothing.
  explicit comparison(index_t count) : batch_(count <= 4096 ? 1 : 10), rounds_(count <= 4096 ? 1 : 7) {}

  void add(const map_case& map) {
    verify(map, map.enqueue, "meshax");
    if (map.peer) {
      map.reset();
      verify(map, map.peer, "CUB");
    }
    const std::size_t half = map.least_bytes / 2;
    const auto from = allocate(half);
    const auto to = allocate(half);
    const action copy = [&] { check(cudaMemcpyAsync(to.get(), from.get(), half, cudaMemcpyDeviceToDevice)); };

    // The contenders take turns, so that a change of the GPU's clock meets them all.
    std::vector<double> ours, copies, peers;
    for (int round = 0; round < rounds_; ++round) {
      ours.push_back(milliseconds_each(map.enqueue));
      copies.push_back(milliseconds_each(copy));
      if (map.peer) peers.push_back(milliseconds_each(map.peer));
    }
    const double time = milliseconds_[map.name] = median(ours);
    const double fraction = std::min(median(copies), median(map.peer ? peers : copies)) / time;
    report(map.name + "_ms", time);
    report(map.name + "_copy_ms", median(copies));
    if (map.peer) report(map.name + "_cub_ms", median(peers));
    report(map.name + "_fraction_of_best", fraction);
    std::fflush(stdout);
    if (map.loads_in_vain) {
      std::printf("# the verdict leaves out %s, which moves 1.5 times the copy's bytes\n", map.name.c_str());
      return;
    }
    worst_ = std::min(worst_.value_or(fraction), fraction);
    if (fraction < target) missed_ += " " + map.name;
  }

  double milliseconds(const std::string& name) const { return milliseconds_.at(name); }

  void give_verdict() const {
    report("vmap_worst_fraction_of_best", worst_.value_or(0));
    std::printf("# the target, %.0f%% of the best, is %s%s\n", 100 * target, missed_.empty() ? "met" : "missed by",
                missed_.c_str());
  }

 private:
  static void verify(const map_case& map, const action& enqueue, const std::string& contender) {
    enqueue();
    check(cudaDeviceSynchronize());
    if (!map.is_right()) throw mx::error(contender + " gave a wrong result for " + map.name);
  }

  double milliseconds_each(const action& enqueue) const {
    const double total = milliseconds_of([&] {
      for (int i = 0; i < batch_; ++i) enqueue();
      check(cudaDeviceSynchronize());
    });
    return total / batch_;
  }

  int batch_;
  int rounds_;
  std::map<std::string, double> milliseconds_;
  std::optional<double> worst_;
  std::string missed_;
};

/// So that a map which allocates its result is not timed for the pool's trips to the driver.
void keep_freed_memory() {
  cudaMemPool_t pool = nullptr;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  std::uint64_t all = UINT64_MAX;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &all));
}

void run(index_t count) {
  const auto jax = count == usual_count ? jax_figures("gpu") : std::map<std::string, double>{};
  keep_freed_memory();
  comparison all(count);
  cases<cub_peers>(count, [&](const map_case& map) { all.add(map); }).visit_all();
  if (jax.contains("squared_norms"))
    report("norms_64_vs_jax", all.milliseconds("norms_static_64") / jax.at("squared_norms"));
  all.give_verdict();
}

}  // namespace bench::maps

int main(int argc, char** argv) try {
  const meshax::index_t count = argc > 1 ? std::atoll(argv[1]) : bench::maps::usual_count;
  if (argc > 2 || count < 1024 || count > meshax::index_t{1} << 30) {
    std::fputs("usage: bench_gpu_maps [NUMBERS_AN_ARRAY, from 1024 to 1073741824]\n", stderr);
    return 2;
  }
  if (meshax::gpu::count() == 0) {
    std::puts("skipped: this needs a GPU");
    return 77;
  }
  bench::maps::run(count);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}

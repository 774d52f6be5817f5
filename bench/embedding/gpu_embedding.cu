// embedding_table and embedding_collection on GPUs, on workloads for which NVIDIA publishes figures, beside PyTorch in
// the same run. With several GPUs, also the ring's settings and the cost of an NCCL group. The default size needs about
// 17 GB, and Adam is left out with less than 40.
//
//   bench_gpu_embedding [IDS_A_DEVICE]

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <random>
#include <string>
#include <vector>

#include "embedding/gpu_collection_step.hpp"
#include "embedding/gpu_step.hpp"

namespace gpu_embedding {

/// Billions a second of uniformly random keys, all present, in a table of 32 batches with rows of 64 floats.
double measure_find(const line& one, run_size size) {
  const mx::index_t count = size.ids;
  std::vector<double> times;
  mx::shard_map(one, [&](mx::device<line>& device) {
    const table stored = make_table(device, 64, 32 * count, count);
    const auto rows = mx::empty<float>(device, count, 64);
    std::mt19937_64 random(1);
    std::vector<key> keys(count);
    for (int batch = 0; batch < size.batches(); ++batch) {
      for (key& k : keys) k = static_cast<key>(random() % (32 * count));
      const auto asked = mx::to_device(device, keys);
      device.synchronize();
      const double time = bench::milliseconds_of([&] {
        stored.find(asked, mx::into(rows));
        device.synchronize();
      });
      if (batch >= size.warm_batches()) times.push_back(time);
    }
    const auto expected = mx::empty_like(rows);
    mx::make_embedding_table<key, float>(device, 64).find_or_insert(mx::to_device(device, keys), mx::into(expected));
    if (!std::ranges::equal(mx::to_host(device, rows), mx::to_host(device, expected))) throw mx::error("wrong rows");
  })();
  return static_cast<double>(count) / bench::median(times) / 1e6;
}

/// Calls that swap 16 bytes with one peer, or with all, are one NCCL group each. They run back to back.
void measure_groups(const line& mesh, run_size size) {
  const int calls = size.rehearses() ? 2 : 500;
  for (const bool all_peers : {false, true}) {
    double enqueued_ms = 0;
    const auto repeat = mx::shard_map(mesh, [&](mx::device<line>& device) {
      const auto sent = mx::zeros<float>(device, all_peers ? mesh.size() : 1, 4);
      const auto got = mx::empty_like(sent);
      const double time = bench::milliseconds_of([&] {
        for (int call = 0; call < calls; ++call) {
          if (all_peers) {
            mx::all_to_all<x>(device, sent, 0, 0, mx::into(got));
          } else {
            mx::ppermute<x>(device, sent, mx::shift{1}, mx::into(got));
          }
        }
      });
      if (device.id() == 0) enqueued_ms = time;
      device.synchronize();
    });
    repeat();  // connects the peers
    const std::string name = all_peers ? "nccl_group_all_peers" : "nccl_group_one_peer";
    bench::report(name + "_us", bench::median_milliseconds(3, repeat) * 1000 / calls);
    bench::report(name + "_on_host_us", enqueued_ms * 1000 / calls);
  }
}

/// The default settings beside others. It holds the default to the best, within 5%.
void sweep(const line& mesh, run_size size, bool judged) {
  step_timer timer(mesh, size);
  const double usual = timer.milliseconds();
  bench::report("all_gpus_step_ms", usual);
  double best = usual;
  std::string best_name = "the default";
  for (int peers = mesh.size() - 1; peers >= 1; peers = static_cast<int>(std::bit_floor(peers - 1U))) {
    for (const int ticks : {1, 2, 3, 4, 8}) {
      const double time =
          timer.milliseconds({.chunk_rows = timer.piece() * 21 / 20 / ticks + 1, .peers_per_step = peers});
      const std::string name = "peers_" + std::to_string(peers) + "_ticks_" + std::to_string(ticks);
      bench::report(name + "_step_ms", time);
      if (time < best) best_name = name;
      best = std::min(best, time);
    }
  }
  bench::report("default_vs_best", usual / best);
  if (judged) bench::verdict(usual <= 1.05 * best, "default settings within 5% of the best (" + best_name + ")");
}

/// Declared rows stand beside TorchRec's dense tables, and hashed ones beside DynamicEmb.
void measure_collection(const line& one, run_size size, bool judged) {
  std::size_t available = 0;
  std::size_t total = 0;
  if (cudaMemGetInfo(&available, &total) != cudaSuccess) throw mx::error("cannot learn the GPU's free memory");
  collection_timer timer(one, size);
  const auto measure = [&](const auto& optimizer, const std::string& name, int state, double dense, double dynamic) {
    if (timer.bytes(state) > static_cast<double>(available)) {
      std::printf("# no collection with %s, which needs %.0f GB\n", name.c_str(), timer.bytes(state) / 1e9);
      return;
    }
    std::printf("# with %s, NVIDIA publishes %.3f ms for TorchRec and %.3f ms for DynamicEmb\n", name.c_str(), dense,
                dynamic);
    for (const bool hashed : {false, true}) {
      const std::string what = (hashed ? "hashed_collection_" : "collection_") + name;
      const std::string peer = hashed ? "dynamicemb" : "torchrec";
      const double time = timer.milliseconds(hashed, optimizer);
      bench::report(what + "_step_ms", time);
      if (!judged) continue;
      const double speedup = (hashed ? dynamic : dense) / time;
      bench::report(std::string(what).append("_speedup_vs_published_").append(peer), speedup);
      bench::verdict(speedup >= 1, std::string(what).append(" as fast as the published ").append(peer));
    }
  };
  measure(mx::sgd{rate}, "sgd", 0, 0.959, 1.923);
  measure(mx::adam{rate}, "adam", 2, 1.352, 2.185);
}

void run(run_size size) {
  // Each measurement has devices of its own, so that their memory is returned before the next.
  const auto first = [](int gpus) { return mx::make_mesh<x>(mx::gpu::devices(gpus)); };
  const int gpus = mx::gpu::count();
  const std::string card = first(1).device_name(0);
  const bool full = size.ids == bench::step::full_ids;
  std::printf("# %s; %d visible; %s ids a device\n", card.c_str(), gpus, std::to_string(size.ids).c_str());

  const double finds = measure_find(first(1), size);
  std::puts("# NVIDIA publishes 1.98 billion finds a second for HierarchicalKV on an A100");
  bench::report("billion_finds_a_second", finds);

  const double step = step_timer(first(1), size).milliseconds();
  std::puts("# NVIDIA publishes 0.96 ms a step for TorchRec and 1.92 ms for DynamicEmb, on one H100 80GB HBM3");
  bench::report("one_gpu_step_ms", step);
  const auto torch = bench::run_peer(bench::peer_python() + " '" TORCH_PEER "' " + std::to_string(size.ids) + " " +
                                     std::to_string(bench::step::keys_for(size.ids)));
  for (const auto& [name, value] : torch) bench::report(name, value);
  if (torch.contains("torch_step_ms")) bench::report("step_speedup_vs_torch", torch.at("torch_step_ms") / step);

  if (full && torch.contains("torch_step_ms"))
    bench::verdict(step <= torch.at("torch_step_ms"), "a step as fast as PyTorch's in this run");
  const bool as_published = full && card.find("H100") != std::string::npos;
  if (as_published) {
    bench::report("step_speedup_vs_published_torchrec", 0.959 / step);
    bench::report("step_speedup_vs_published_dynamicemb", 1.923 / step);
    bench::verdict(step <= 0.85, "a step in 0.85 ms");
    bench::verdict(finds >= 4, "4 billion finds a second");
  } else {
    std::puts("# no verdict on 0.85 ms a step and 4 billion finds a second, which are for an H100 at the default size");
  }

  measure_collection(first(1), size, as_published);

  if (gpus == 1) {
    std::puts("# no sweep of the ring's settings, and no cost of an NCCL group: they need two GPUs");
    return;
  }
  if (MESHAX_HAS_NCCL) {
    measure_groups(first(gpus), size);
  } else {
    std::puts("# no cost of an NCCL group: this build has no NCCL, so copies link the GPUs");
  }
  sweep(first(gpus), size, full);
  bench::report("all_gpus_collection_sgd_step_ms",
                collection_timer(first(gpus), size).milliseconds(false, mx::sgd{rate}));
}

}  // namespace gpu_embedding

int main(int argc, char** argv) try {
  const meshax::index_t count = argc > 1 ? std::atoll(argv[1]) : bench::step::full_ids;
  if (argc > 2 || count < 10 || count > meshax::index_t{1} << 24) {
    std::fputs("usage: bench_gpu_embedding [IDS_A_DEVICE, from 10 to 16777216]\n", stderr);
    return 2;
  }
  if (meshax::gpu::count() == 0) {
    std::puts("skipped: this needs a GPU");
    return 77;
  }
  // A run that is stopped at its time limit keeps the figures that it has.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  gpu_embedding::run({count});
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}

#pragma once

// Saves and restores of an embedding table that expires and admits keys, in full and as deltas. Each part has a process
// of its own, so that its peak of memory is its own.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <meshax/checkpoint.hpp>
#include <meshax/meshax.hpp>

#include "timing.hpp"

namespace table_deltas {

namespace mx = meshax;
namespace fs = std::filesystem;

struct shards : mx::axis<"shards"> {};

inline constexpr std::int64_t keys = 2'200'000;
inline constexpr mx::index_t width = 16;
inline constexpr int chain = 6;  // a full save and its deltas
inline constexpr double mib = 1 << 20;

struct job {
  struct model {
    mx::embedding_table<std::int64_t, float, mx::cpu::platform, mx::adagrad> table;
    mx::ring<std::int64_t, float, mx::cpu::platform, mx::hash_partitioner> ring;
  };

  explicit job(int devices)
      : mesh(mx::make_mesh<shards>(mx::cpu::devices(devices))), models(mesh, [](auto& device) {
          return model{mx::make_embedding_table<std::int64_t, float>(device, width, mx::adagrad{},
                                                                     {.expire_after = 1'000'000, .admit_after = 2}),
                       mx::make_ring<std::int64_t, float, shards>(device, width, mx::hash_partitioner{})};
        }) {}

  /// Calls `use(table, keys, rows)` with batches of every `stride`-th key from `first` on.
  template <class Use>
  void for_keys(std::int64_t first, std::int64_t stride, const Use& use) {
    mx::shard_map<>(mesh, [&](auto& device) {
      constexpr mx::index_t batch = 8192;
      std::vector<float> rows(batch * width, 1);
      for (std::int64_t key = first; key < keys;) {
        std::vector<std::int64_t> own;
        for (; key < keys && std::ssize(own) < batch; key += stride) {
          if (mx::hash_partitioner{}(key, mesh.size()) == device.id()) own.push_back(key);
        }
        use(models[device].table, own, mx::view<float, 2>(rows.data(), std::ssize(own), width));
      }
    })();
  }

  mx::mesh<mx::cpu::platform, shards> mesh;
  mx::per_device<model> models;
  mx::checkpoint_items items{{"t", models, &model::table, &model::ring}};
};

inline void report_bytes(const fs::path& full, const fs::path& delta) {
  const auto bytes_of = [](const fs::path& step) {
    std::map<std::string, double> bytes;
    for (const auto& file : fs::recursive_directory_iterator(step)) {
      if (!file.is_regular_file()) continue;
      const fs::path array = file.path().parent_path();
      const fs::path kind = array.extension();
      const bool of_use = kind == ".last_use" || kind == ".tally" || array.stem().extension() == ".used";
      bytes[kind == ".rows" || kind == ".state" ? "rows_and_state"
            : kind == ".admission"              ? "admission"
            : of_use                            ? "use"
                                                : "keys_and_metadata"] += static_cast<double>(file.file_size());
    }
    return bytes;
  };
  for (const auto& [name, bytes] : bytes_of(full))
    bench::report(mx::detail::concat("full_", name, "_mib"), bytes / mib);
  for (const auto& [name, bytes] : bytes_of(delta))
    bench::report(mx::detail::concat("delta_", name, "_mib"), bytes / mib);
  bench::report("delta_vs_full_rows_and_state", bytes_of(delta)["rows_and_state"] / bytes_of(full)["rows_and_state"]);
}

/// Between saves, 1% of the rows are trained, and another 10% are only looked up.
inline void save(const fs::path& folder, int full_every) {
  job run(2);
  run.for_keys(0, 1, [](auto& table, const auto& own, auto rows) { table.assign(own, rows); });
  const mx::checkpoint_series series(folder, {.keep = 0, .full_every = full_every});
  std::vector<double> times;
  for (int step = 1; step <= chain; ++step) {
    run.for_keys(10 * std::int64_t{step}, 100,
                 [](auto& table, const auto& own, auto rows) { table.update(own, rows); });
    run.for_keys(step, 10, [](auto& table, const auto& own, auto rows) { table.find(own, mx::into(rows)); });
    const double time = bench::milliseconds_of([&] { series.save(step, run.items); });
    if (step > 1) times.push_back(time);
    if (full_every == 1) fs::remove_all(series.path_of(step));
  }
  bench::report(full_every == 1 ? "table_full_save_ms" : "table_delta_save_ms", bench::median(times));
  if (full_every > 1) report_bytes(series.path_of(1), series.path_of(chain));
}

inline void serve(const fs::path& folder) {
  const mx::checkpoint_series series(folder);
  job run(2);
  std::vector<double> times;
  for (const mx::index_t step : series.steps()) {
    const double time =
        bench::milliseconds_of([&] { mx::apply_delta(mx::checkpoint(series.path_of(step)), run.items); });
    if (step > 1) times.push_back(time);
  }
  bench::report("table_apply_delta_ms", bench::median(times));
}

/// Returns the peak of its resident memory, in MiB. This process must have no other thread.
inline double in_child(mx::detail::function_ref<void()> work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    int status = 0;
    try {
      work();
    } catch (const std::exception& cause) {
      std::fprintf(stderr, "%s\n", cause.what());
      status = 1;
    }
    std::fflush(stdout);
    _exit(status);
  }
  int status = -1;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) != child || status != 0) throw mx::error("a table's part failed");
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

inline void measure(const fs::path& folder) {
  const fs::path series = folder / "tables";
  bench::report("table_full_save_peak_mib", in_child([&] { save(series, 1); }));
  bench::report("table_delta_save_peak_mib", in_child([&] { save(series, chain); }));
  for (const int step : {1, chain}) {
    for (const int devices : {2, 3}) {
      const std::string name = mx::detail::concat("table_restore_", step == 1 ? "full" : "chain", "_on_", devices);
      const mx::checkpoint saved(mx::checkpoint_series(series).path_of(step));
      const auto restore = [&] {
        job run(devices);
        return bench::milliseconds_of([&] { mx::restore(saved, run.items); });
      };
      bench::report(name + "_peak_mib", in_child([&] { restore(); }));
      in_child(
          [&] { bench::report(name + "_ms", bench::median({restore(), restore(), restore(), restore(), restore()})); });
    }
  }
  bench::report("table_peak_bound_mib", (1.1 * (8 + 8 * width) + 56) * keys / mib + 64);
  in_child([&] { serve(series); });
  fs::remove_all(series);
}

}  // namespace table_deltas

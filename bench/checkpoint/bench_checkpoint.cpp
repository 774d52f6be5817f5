// Durable saves of replicated arrays on two CPU devices, beside plain writes and Orbax; restores of other tools' files,
// beside their own readers; and an embedding table's saves, deltas and restores.
//
//   bench_checkpoint [--sweep | --restores | --tables] [FOLDER]
//
// It writes below FOLDER, by default the current one. --sweep times the options' alternatives instead, --restores only
// the other tools' files, and --tables only the table.

#include <cstdlib>
#include <functional>
#include <future>
#include <random>

#include <meshax/array/to_host.hpp>
#include <meshax/checkpoint.hpp>
#include <meshax/cpu.hpp>

#include "orbax_restore.hpp"
#include "safetensors_restore.hpp"
#include "table_deltas.hpp"
#include "timing.hpp"

namespace mx = meshax;
namespace fs = std::filesystem;

namespace {

struct x : mx::axis<"x"> {};
using line = mx::mesh<mx::cpu::platform, x>;
using replicated = mx::spec<mx::none, mx::none>;
using matrix = mx::sharded_array<float, replicated, line>;
using writer = std::function<void(const fs::path&)>;
using contenders = std::vector<std::pair<std::string, writer>>;
using figures = std::map<std::string, double>;

constexpr mx::index_t side = 8192;

std::string python() {
  const char* chosen = std::getenv("MESHAX_PEER_PYTHON");
  return chosen != nullptr ? chosen : DEFAULT_PYTHON;
}

/// Contenders take turns, so that a slow spell of the disk hits them all. The first round only warms up.
void race(const fs::path& folder, int rounds, const contenders& all, figures& results) {
  std::map<std::string, std::vector<double>> times;
  for (int round = 0; round <= rounds; ++round) {
    for (std::size_t turn = 0; turn < all.size(); ++turn) {
      const auto& contender = all[(turn + round) % all.size()];
      const double time = bench::milliseconds_of([&] { contender.second(folder / "run"); });
      if (round > 0) times[contender.first].push_back(time);
      fs::remove_all(folder / "run");
      mx::detail::file::folder(folder).sync();
    }
  }
  for (const auto& [name, list] : times) results[name + "_ms"] = bench::median(list);
}

writer saving(const mx::checkpoint_items& items, const mx::save_options& options = {}) {
  return [items, options](const fs::path& path) { mx::save_checkpoint(path, 0, items, options); };
}

void write_and_sync(const fs::path& path, std::span<const float> values) {
  mx::detail::file out = mx::detail::file::create(path);
  out.append(std::as_bytes(values));
  out.sync();
}

struct many_arrays {
  many_arrays(const line& mesh, const std::vector<float>& values, int count, mx::index_t rows) {
    arrays.reserve(count);
    for (int i = 0; i < count; ++i) {
      arrays.push_back(mx::shard<replicated>(mesh, mx::view<const float, 2>(&values[i * rows * 1024], rows, 1024)));
      items.emplace_back(mx::detail::concat("w", i), arrays.back());
    }
  }

  std::vector<matrix> arrays;
  mx::checkpoint_items items;
};

void sweep(const fs::path& folder, const line& mesh, const std::vector<float>& values,
           const mx::checkpoint_items& large, figures& results) {
  using mx::detail::concat;
  contenders chunks;
  for (const std::size_t mib : {1, 4, 16, 64}) {
    chunks.emplace_back(concat("chunk_", mib, "mib"), saving(large, {.chunk_bytes = mib << 20}));
  }
  race(folder, 7, chunks, results);
  // Cutting gains most for a lone array, and least where whole arrays can be dealt to the replicas.
  for (const int count : {1, 8}) {
    for (const mx::index_t kib : {16, 256, 1024, 4096, 16384}) {
      const many_arrays some(mesh, values, count, 2 * kib / 4);
      const std::string name = concat("arrays_", count, "_slice_", kib, "kib");
      race(folder, count == 1 ? 31 : 9,
           {{name + "_cut", saving(some.items, {.replicas = {.min_slice_bytes = 0}})},
            {name + "_whole", saving(some.items, {.replicas = {.max_writers = 1}})}},
           results);
    }
  }
}

void compare(const fs::path& folder, const line& mesh, const std::vector<float>& values,
             const mx::checkpoint_items& large, figures& results) {
  const mx::save_options single{.replicas = {.mode = mx::replica_mode::single}};
  const std::span all(values);
  const auto two_plain_writes = [&](const fs::path& path) {
    fs::create_directory(path);
    auto other = std::async(std::launch::async, [&] { write_and_sync(path / "a", all.first(all.size() / 2)); });
    write_and_sync(path / "b", all.last(all.size() / 2));
    other.get();
  };
  std::vector<double> blocked;
  const auto in_background = [&](const fs::path& path) {
    mx::pending_save pending;
    blocked.push_back(bench::milliseconds_of([&] { pending = mx::save_checkpoint_async(path, 0, large); }));
    pending.wait();
  };
  race(folder, 7,
       {{"plain", [&](const fs::path& path) { write_and_sync(path, all); }},
        {"plain_two_threads", two_plain_writes},
        {"parallel", saving(large)},
        {"single", saving(large, single)},
        {"async", in_background}},
       results);
  results["async_blocked_ms"] = bench::median(blocked);
  race(folder, 3, {{"parallel_zstd", saving(large, {.zstd_level = 3})}}, results);

  mx::save_checkpoint(folder / "saved", 0, large);
  const mx::checkpoint saved(folder / "saved");
  results["restore_cached_ms"] =
      bench::median_milliseconds(5, [&] { mx::restore<float, mx::spec<x, mx::none>>(mesh, saved, "w"); });
  if (mx::to_host(mx::restore<float, mx::spec<x, mx::none>>(mesh, saved, "w")).to_vector() != values) {
    throw mx::error("the restored array differs");
  }

  const many_arrays small(mesh, values, 1000, 1);
  race(folder, 5, {{"small_parallel", saving(small.items)}, {"small_single", saving(small.items, single)}}, results);

  results.merge(bench::run_peer(mx::detail::concat("'", python(), "' '" ORBAX_PEER "' '", folder.native(), "'")));
  for (const auto& [name, theirs, ours] : {std::array{"speedup_vs_plain", "plain_ms", "parallel_ms"},
                                           {"speedup_vs_single", "single_ms", "parallel_ms"},
                                           {"speedup_vs_orbax", "orbax_ms", "parallel_ms"},
                                           {"speedup_vs_orbax_zstd", "orbax_zstd_ms", "parallel_zstd_ms"},
                                           {"speedup_small_vs_single", "small_single_ms", "small_parallel_ms"}}) {
    if (results.contains(theirs)) results[name] = results[theirs] / results[ours];
  }
}

void time_saves(const fs::path& folder, bool sweeping, figures& results) {
  std::vector<float> values(side * side);
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  const line mesh = mx::make_mesh<x>(mx::cpu::devices(2));
  const matrix large = mx::shard<replicated>(mesh, mx::view<const float, 2>(values.data(), side, side));
  (sweeping ? sweep : compare)(folder, mesh, values, {{"w", large}}, results);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view flag = argc > 1 ? argv[1] : "";
  const bool sweeping = flag == "--sweep";
  const bool restoring = flag == "--restores";
  const bool tables_only = flag == "--tables";
  const fs::path folder = fs::absolute(argc > (sweeping || restoring || tables_only ? 2 : 1) ? argv[argc - 1] : ".") /
                          mx::detail::concat("bench_checkpoint-", getpid());
  fs::create_directory(folder);

  figures results;
  if (!sweeping && !restoring) table_deltas::measure(folder);
  if (!sweeping && !tables_only) {
    results = safetensors_restore::measure(folder, python());
    orbax_restore::measure(folder, python(), results);
  }
  if (!restoring && !tables_only) time_saves(folder, sweeping, results);
  fs::remove_all(folder);
  for (const auto& [name, value] : results) bench::report(name, value);
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}

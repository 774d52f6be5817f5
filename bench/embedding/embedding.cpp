// embedding_table::find beside an Abseil map, and lookup plus update on two CPU devices beside PyTorch and TorchRec.
// Times are medians. Then come the streams of stream.hpp. --no-peers leaves the Python peers out, and --no-streams
// those.

#include <absl/container/flat_hash_map.h>

#include <cstring>
#include <stdexcept>

#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>

#include "lookup/workload.hpp"
#include "stream.hpp"
#include "timing.hpp"

namespace mx = meshax;
using namespace bench::lookup;
using bench::stream::resident_bytes;

namespace {

struct x : mx::axis<"x"> {};
using figure_map = std::map<std::string, double>;

/// Gives the table `count` keys, in batches. Every column of `key_of(i)`'s row is `value_of(i)`.
template <class Table, class KeyOf, class ValueOf>
void fill(Table& table, std::int64_t count, const KeyOf& key_of, const ValueOf& value_of) {
  constexpr std::int64_t batch = 4096;
  std::vector<std::int64_t> keys(batch);
  std::vector<float> rows(batch * width);
  for (std::int64_t first = 0; first < count; first += batch) {
    for (std::int64_t i = 0; i < batch; ++i) {
      keys[i] = key_of(first + i);
      std::fill_n(&rows[i * width], width, static_cast<float>(value_of(first + i)));
    }
    table.assign(keys, mx::view<float, 2>(rows.data(), batch, width));
  }
}

/// Uniformly random keys, all present, and a fresh batch each time. Both sides keep their rows in huge pages.
template <class Device>
void measure_find(Device& device, figure_map& figures) {
  const auto key_of = [](std::int64_t i) { return static_cast<std::int64_t>(mx::detail::mix(~i)); };
  const double before = resident_bytes();
  auto table = mx::make_embedding_table<std::int64_t, float>(device, width, mx::sgd{}, {.capacity = all_keys});
  fill(table, all_keys, key_of, std::identity{});
  figures["memory_ratio"] = (resident_bytes() - before) / (all_keys * (sizeof(std::int64_t) + row_bytes));

  absl::flat_hash_map<std::int64_t, std::int64_t> map;
  map.reserve(all_keys);
  for (std::int64_t i = 0; i < all_keys; ++i) map.emplace(key_of(i), i);
  const auto stored = mx::empty<float>(device, all_keys * width);
  fill_rows({stored.data(), all_keys * width}, 0, 1);

  std::mt19937_64 random(1);
  std::vector<std::int64_t> picks(ids_a_device);
  std::vector<std::int64_t> keys(ids_a_device);
  const auto out = mx::zeros<float>(device, ids_a_device, width);
  const auto time = [&](const auto& find) {
    for (std::int64_t& pick : picks) pick = static_cast<std::int64_t>(random() % all_keys);
    std::ranges::transform(picks, keys.begin(), key_of);
    const double milliseconds = bench::milliseconds_of(find);
    if (!rows_match(picks, out.data())) throw std::runtime_error("wrong rows");
    return milliseconds;
  };
  const auto in_abseil = [&](bool prefetches) {
    constexpr std::int64_t ahead = 16;
    for (std::int64_t i = 0; i < ids_a_device; ++i) {
      if (prefetches && i + ahead < ids_a_device) map.prefetch(keys[i + ahead]);
      std::memcpy(out.data() + i * width, stored.data() + map.find(keys[i])->second * width, row_bytes);
    }
  };
  std::map<std::string, std::vector<double>> times;
  for (int run = 0; run < batches; ++run) {
    times["find_ms"].push_back(time([&] { table.find(keys, mx::into(out)); }));
    times["abseil_ms"].push_back(time([&] { in_abseil(false); }));
    times["abseil_prefetching_ms"].push_back(time([&] { in_abseil(true); }));
  }
  for (const auto& [name, each] : times) figures[name] = bench::median(each);
}

/// The workload of bench_lookup, followed by a gradient row for each id.
template <class Optimizer>
double measure_step(const Optimizer& optimizer) {
  const auto mesh = mx::make_mesh<x>(mx::cpu::devices(2));
  auto sources = mx::per_device(mesh, [](auto& device) { return id_source(device.id()); });
  auto rings = mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, width); });
  auto tables = mx::per_device(mesh, [&](auto& device) {
    auto table = mx::make_embedding_table<std::int64_t, float>(device, width, optimizer, {.capacity = all_keys / 2});
    fill(table, all_keys / 2, [&](std::int64_t i) { return 2 * i + device.id(); }, [](std::int64_t) { return 0; });
    return table;
  });
  auto ids = mx::empty<std::int64_t, mx::spec<x>>(mesh, {2 * ids_a_device});
  auto rows = mx::empty<float, mx::spec<x, mx::none>>(mesh, {2 * ids_a_device, width});
  auto gradients = mx::empty<float, mx::spec<x, mx::none>>(mesh, {2 * ids_a_device, width});
  mx::shard_map([](auto& /*device*/, auto all) { std::fill_n(all.data(), all.size(), 1.0F); })(mx::into(gradients));

  const auto draw = mx::shard_map([&](auto& device, auto mine) { sources[device].fill({mine.data(), ids_a_device}); });
  const auto step = mx::shard_map([&](auto& device, auto mine, auto back, auto out) {
    const auto routing = mx::route_ids(rings[device], mine);
    mx::ring_lookup(rings[device], routing, tables[device].inserter(), mx::into(out));
    mx::ring_push(rings[device], routing, back, tables[device].updater());
  });
  std::vector<double> times(batches);
  double zeros = 0;
  for (double& time : times) {
    draw(mx::into(ids));
    time = bench::milliseconds_of([&] { step(ids, gradients, mx::into(rows)); });
    zeros += static_cast<double>(std::ranges::count(mx::to_host(ids), 0));
  }
  const double reached = tables[0].device_view().find(0)[width - 1] / -optimizer.learning_rate;
  const bool right = std::is_same_v<Optimizer, mx::sgd> ? std::abs(reached / zeros - 1) < 1e-4 : reached > 1;
  if (!right) throw std::runtime_error("wrong update");
  return bench::median(times);
}

}  // namespace

int main(int argc, char** argv) {
  figure_map figures;
  const auto has_flag = [&](std::string_view flag) { return std::find(argv + 1, argv + argc, flag) != argv + argc; };
  if (!has_flag("--no-peers")) {
    for (const char* peer : {"torch", "torchrec"})
      figures.merge(bench::run_peer(bench::peer_python() + " '" TORCH_PEER "' " + peer));
  }
  figures["sgd_step_ms"] = measure_step(mx::sgd{0.01});
  figures["adagrad_step_ms"] = measure_step(mx::adagrad{});
  mx::shard_map(mx::make_mesh<x>(mx::cpu::devices(1)), [&](auto& device) {
    measure_find(device, figures);
    if (!has_flag("--no-streams")) bench::stream::measure(device);
  })();

  for (const auto& [name, value] : figures) bench::report(name, value);
  for (const std::string peer : {"torch", "torchrec"}) {
    if (figures.contains(peer + "_ms"))
      bench::report("step_speedup_vs_" + peer, figures[peer + "_ms"] / figures["sgd_step_ms"]);
  }
  bench::report("find_speedup_vs_prefetching_abseil", figures["abseil_prefetching_ms"] / figures["find_ms"]);
  bench::report("find_speedup_vs_abseil", figures["abseil_ms"] / figures["find_ms"]);
}

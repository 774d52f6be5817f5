// ring_lookup on two CPU devices. The headline is against a hand-written lookup, with MPI processes and the same table
// on both sides; for that, the program starts itself under mpirun with --rank. Then come threads, beside a memcpy of
// the output. Times are medians.

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string>

#include "tables.hpp"
#include "timing.hpp"

#ifdef LOOKUP_ON_TWO_RANKS
#include "on_processes.hpp"
#endif

namespace mx = meshax;
using namespace bench::lookup;

namespace {

struct figures {
  double lookup_ms;
  double routing_ms;  // this and the next are means over the devices
  double functor_ms;
  double memcpy_ms;
  double memset_ms;
  double scratch_ratio;
};

template <class Tables>
figures measure(const mesh_type& mesh, const Tables& tables, mx::per_device<id_source>& sources, std::int64_t count,
                int runs) {
  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, shards>(device, width); });
  auto ids = mx::empty<std::int64_t, mx::spec<shards>>(mesh, {2 * count});
  auto rows = mx::empty<float, mx::spec<shards, mx::none>>(mesh, {2 * count, width});
  const auto draw = mx::shard_map(
      [&](auto& device, auto mine) { sources[device].fill({mine.data(), static_cast<std::size_t>(count)}); });
  std::vector<double> routing[2];
  std::vector<double> functor[2];
  const auto look_up = mx::shard_map([&](auto& device, auto mine, auto out) {
    const auto start = std::chrono::steady_clock::now();
    double routed = 0;
    double served = 0;
    const auto serve = [&](key_view keys, row_view found, mx::cpu::stream stream) {
      if (routed == 0) routed = bench::milliseconds_since(start);
      served += bench::milliseconds_of([&] { tables[device](keys, found, stream); });
    };
    mx::ring_lookup(rings[device], mine, mx::on_stream(serve), mx::into(out));
    routing[device.id()].push_back(routed);
    functor[device.id()].push_back(served);
  });
  const auto check = mx::shard_map([&](auto& /*device*/, auto mine, auto out) {
    if (!rows_match({mine.data(), static_cast<std::size_t>(count)}, out.data())) throw std::runtime_error("wrong rows");
  });

  std::vector<double> times(runs);
  for (double& time : times) {
    draw(mx::into(ids));
    time = bench::milliseconds_of([&] { look_up(ids, mx::into(rows)); });
    check(ids, rows);
  }
  auto copies = mx::empty<float, mx::spec<shards, mx::none>>(mesh, {2 * ids_a_device, width});
  const auto copy = mx::shard_map(
      [](auto& /*device*/, auto from, auto to) { std::memcpy(to.data(), from.data(), to.size() * sizeof(float)); });
  const auto fill =
      mx::shard_map([](auto& /*device*/, auto to) { std::memset(to.data(), 1, to.size() * sizeof(float)); });
  const auto mean = [](const auto& times_of) { return (bench::median(times_of[0]) + bench::median(times_of[1])) / 2; };
  return {bench::median(times),
          mean(routing),
          mean(functor),
          bench::median_milliseconds(batches, [&] { copy(rows, mx::into(copies)); }),
          bench::median_milliseconds(batches, [&] { fill(mx::into(copies)); }),
          static_cast<double>(rings[0].scratch_bytes()) / static_cast<double>(count * row_bytes)};
}

}  // namespace

int main([[maybe_unused]] int argc, [[maybe_unused]] char** argv) {
#ifdef LOOKUP_ON_TWO_RANKS
  if (argc == 2 && std::string(argv[1]) == "--rank") {
    compare_on_processes();
    return 0;
  }
  const auto processes = bench::run_peer(LOOKUP_ON_TWO_RANKS " --rank");
  const bool failed = processes.empty();
#else
  const std::map<std::string, double> processes;
  const bool failed = false;
  std::puts("# no baseline: this build has no MPI");
#endif
  const mesh_type mesh = mx::make_mesh<shards>(mx::cpu::devices(2));
  auto sources = mx::per_device(mesh, [](auto& device) { return id_source(device.id()); });
  const figures abseil = measure(mesh, mx::per_device(mesh, [](auto& device) { return abseil_table(device.id(), 2); }),
                                 sources, ids_a_device, batches);

  probing_tables memory(mesh);
  const auto tables = mx::per_device(mesh, [&](auto& device) { return memory.of(device.id()); });
  const figures usual = measure(mesh, tables, sources, ids_a_device, batches);
  const figures tenfold = measure(mesh, tables, sources, 10 * ids_a_device, 7);

  if (!processes.empty()) {
    const auto relay = [&](const std::string& suffix) {
      for (const std::string& name :
           {"speedup" + suffix, "mpi_meshax" + suffix + "_ms", "mpi_by_hand" + suffix + "_ms"})
        bench::report(name, processes.at(name));
    };
    std::puts("# Like for like: two MPI processes and the same prefetching table on both sides, with equal rows");
    relay("");
    std::puts("# The same, with a plain Abseil map on both sides");
    relay("_with_abseil");
    std::puts("# Not like for like: meshax on threads with the prefetching table, against MPI by hand with Abseil's");
    bench::report("threads_and_prefetch_vs_mpi_and_abseil",
                  processes.at("mpi_by_hand_with_abseil_ms") / usual.lookup_ms);
  }
  std::puts("# meshax on two threads, with the prefetching table unless a name says Abseil");
  bench::report("memcpy_ms", usual.memcpy_ms);
  bench::report("memset_ms", usual.memset_ms);
  bench::report("in_routing_ms", usual.routing_ms);
  bench::report("in_functor_ms", usual.functor_ms);
  bench::report("in_abseil_functor_ms", abseil.functor_ms);
  bench::report("tenfold_ids_ratio", tenfold.lookup_ms / usual.lookup_ms);
  bench::report("scratch_to_output", usual.scratch_ratio);
  bench::report("abseil_functor_ms", abseil.lookup_ms);
  bench::report("lookup_ms", usual.lookup_ms);
  return failed ? 1 : 0;
}

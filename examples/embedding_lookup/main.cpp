// A distributed embedding lookup: the table is spread over the devices, and each device fetches a row for each of its
// ids.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <meshax/lookup.hpp>

#include "../common/flags.hpp"
#include "../common/text.hpp"
#include "table.hpp"

namespace example {

struct shards : mx::axis<"shards"> {};
using id_list = std::vector<std::int64_t>;

struct settings {
  int devices = 0;
  int width = 64;
  std::optional<std::string> ids;
  std::optional<std::string> out;
};

struct outcome {
  mx::host_array<float, 2> rows;
  std::vector<std::vector<mx::index_t>> keys_from;  // by server, then by sender
  std::vector<std::uint64_t> bytes_sent;
  double seconds;
};

/// The keys that each device's table must hold.
std::vector<id_list> keys_by_owner(id_list ids, int devices) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  std::vector<id_list> keys(devices);
  for (const std::int64_t key : ids) keys[mx::modulo_partitioner{}(key, devices)].push_back(key);
  return keys;
}

/// Looks the ids up `runs` times, and reports the fastest.
template <class Mesh>
outcome look_up(const Mesh& mesh, const id_list& ids, mx::index_t width, int runs) {
  const std::vector<id_list> keys = keys_by_owner(ids, mesh.size());
  auto tables = mx::per_device(mesh, [&](auto& device) { return make_table(device, keys[device.id()], width); });
  auto rings =
      mx::per_device(mesh, [&](auto& device) { return mx::make_ring<std::int64_t, float, shards>(device, width); });
  const auto dealt = mx::shard<mx::spec<shards>>(mesh, ids);
  auto rows = mx::empty<float, mx::spec<shards, mx::none>>(mesh, {std::ssize(ids), width});

  std::vector keys_from(mesh.size(), std::vector<mx::index_t>(mesh.size()));
  const auto lookup = mx::shard_map([&](auto& device, auto mine, auto out) {
    // ring_lookup also takes the ids themselves. Routing them first shows where the keys go.
    const auto routing = mx::route_ids(rings[device], mine);
    mx::ring_lookup(rings[device], routing, mx::cooperative(tables[device].finder()), mx::into(out));
    for (int peer = 0; peer < mesh.size(); ++peer) keys_from[device.id()][peer] = routing.keys_from(peer);
  });

  std::chrono::duration<double> fastest = std::chrono::hours(24);
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    lookup(dealt, mx::into(rows));
    mesh.synchronize();
    fastest = std::min<std::chrono::duration<double>>(fastest, std::chrono::steady_clock::now() - start);
  }
  std::vector<std::uint64_t> bytes_sent(mesh.size());
  for (int id = 0; id < mesh.size(); ++id) bytes_sent[id] = mesh.traffic_of(id).bytes_sent / runs;
  return {mx::to_host(rows), keys_from, bytes_sent, fastest.count()};
}

/// Runs the lookup on GPUs if there are some, prints each device's work, and checks every row.
outcome run(const id_list& ids, int devices, mx::index_t width, int runs) {
  outcome result = mx::with_devices(devices, [&](const auto& all) {
    const auto mesh = mx::make_mesh<shards>(all);
    outcome done = look_up(mesh, ids, width, runs);
    for (int id = 0; id < mesh.size(); ++id) {
      mx::index_t served = 0;
      for (const mx::index_t count : done.keys_from[id]) served += count;
      std::printf("device %d (%s): %lld keys served, %llu bytes sent\n", id, mesh.device_name(id).c_str(),
                  static_cast<long long>(served), static_cast<unsigned long long>(done.bytes_sent[id]));
    }
    return done;
  });
  for (mx::index_t i = 0; i < std::ssize(ids); ++i) {
    for (mx::index_t j = 0; j < width; ++j) {
      if (result.rows(i, j) != stored_value(ids[i], j))
        throw std::runtime_error("wrong row for id " + std::to_string(ids[i]));
    }
  }
  return result;
}

void walk_through() {
  std::printf(
      "Device 0 has the ids [0, 1, 2, 2] and device 1 has [0, 3, 2, 1]. Even keys live on device 0.\n"
      "Device 0 sends the key [1] and receives the keys [0, 2]; rows of 3 floats come back.\n");
  const id_list ids{0, 1, 2, 2, 0, 3, 2, 1};
  const outcome small = run(ids, 2, 3, 1);
  if (small.keys_from[1][0] != 1 || small.keys_from[0][1] != 2) throw std::runtime_error("the keys went astray");
  for (int i = 0; i < 8; ++i) {
    std::printf("  device %d, id %d: [%g, %g, %g]\n", i / 4, static_cast<int>(ids[i]), small.rows(i, 0),
                small.rows(i, 1), small.rows(i, 2));
  }
  std::printf("\nNow a large batch, in which a few ids are very common.\n");
}

id_list synthetic_ids(mx::index_t width) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> bits(0, 22);
  id_list ids(std::clamp<mx::index_t>((mx::index_t{1} << 25) / width, 1, 1 << 19));
  for (std::int64_t& id : ids) id = static_cast<std::int64_t>(std::exp2(bits(random)));
  return ids;
}

id_list read_ids(const std::string& path) {
  id_list ids;
  for (line_reader lines(path); lines.next();) {
    const std::optional<std::int64_t> id = parse_integer(unquoted(lines.line()));
    if (!id) lines.refuse(excerpt(lines.line()) + " is not a signed 64-bit integer; the file has one id a line");
    ids.push_back(*id);
  }
  return ids;
}

void write_rows(const std::string& path, const mx::host_array<float, 2>& rows) {
  std::ofstream file(path, std::ios::binary);
  std::string line;
  for (mx::index_t i = 0; i < rows.extent(0) && file; ++i) {
    line.clear();
    for (mx::index_t j = 0; j < rows.extent(1); ++j) line.append(std::to_string(static_cast<int>(rows(i, j)))) += ' ';
    line.back() = '\n';
    file << line;
  }
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path);
}

constexpr const char* about = R"(Times and checks a lookup in a hash table that is spread over the devices.
Column j of key k is stored as (k floor-mod 1000003) + j.)";

std::vector<flag> flags_for(settings& chosen) {
  return {{"--devices", "N", "how many devices; by default every GPU, or one CPU device a core",
           number_into(chosen.devices, 1, mx::cpu::max_devices)},
          {"--dim", "D", "floats in a row (default 64)", number_into(chosen.width, 1, 1 << 20)},
          {"--ids", "FILE", "one signed 64-bit id a line; by default a large synthetic batch", text_into(chosen.ids)},
          {"--out", "FILE", "gets one line of D integers for each id, in order", text_into(chosen.out)}};
}

}  // namespace example

int main(int argc, char** argv) try {
  using namespace example;
  settings chosen;
  if (!parse_flags(argc, argv, about, flags_for(chosen))) return 0;
  if (argc == 1) walk_through();

  const id_list ids = chosen.ids ? read_ids(*chosen.ids) : synthetic_ids(chosen.width);
  const outcome result = run(ids, chosen.devices, chosen.width, chosen.ids ? 1 : 5);
  std::printf("%zu ids on %zu devices, every row correct: %.2f ms, %.1f million ids a second\n", ids.size(),
              result.bytes_sent.size(), result.seconds * 1e3, static_cast<double>(ids.size()) / result.seconds / 1e6);
  if (chosen.out) write_rows(*chosen.out, result.rows);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "embedding_lookup: %s\n", cause.what());
  return 1;
}

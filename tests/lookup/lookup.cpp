#include <algorithm>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "support/lookup.hpp"

namespace test::lookup {

using id_lists = std::vector<std::vector<std::int64_t>>;

SUITE_CASE("two devices swap their unique keys and get their rows in order") {
  const auto mesh = line(2);
  const id_lists ids{{0, 1, 2, 2}, {0, 3, 2, 1}};
  std::vector<id_lists> served(2);
  const auto rows = mx::shard_map<ragged_rows>([&](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 3);
    return mx::ring_lookup(ring, mine, mx::on_stream([&](auto keys, auto out, auto stream) {
                             std::ranges::sort(served[device.id()].emplace_back(
                                 mx::to_host(device, mx::borrow(device, keys)).to_vector()));
                             serve_batch(keys, out, stream, device.id());
                           }));
  })(deal(mesh, ids));
  // Each serves its own keys first, then its peer's.
  const std::vector<id_lists> expected{{{0, 2}, {0, 2}}, {{1, 3}, {1}}};
  constexpr std::size_t key = sizeof(std::int64_t);
  constexpr std::size_t row = 3 * sizeof(std::uint32_t);
  const std::vector sent{1 * key + 2 * row, 2 * key + 1 * row};
  for (const int id : local_ids(mesh)) {
    CHECK(served[id] == expected[id]);
    CHECK(mesh.traffic_of(id).bytes_sent == sent[id]);
    CHECK(mesh.traffic_of(id).bytes_received == sent[1 - id]);
  }
  CHECK(total(mesh, mesh.bytes_moved()) == 3 * (key + row));
  CHECK(values_of(rows) == serial_lookup<std::uint32_t>(ids, 3, 2));
}

template <class Key>
std::vector<std::vector<Key>> random_ids(std::mt19937_64& random, int devices) {
  using limits = std::numeric_limits<Key>;
  const std::vector<Key> extremes{limits::min(),        limits::max(),        Key{0},
                                  static_cast<Key>(-1), static_cast<Key>(-2), limits::min() + 1};
  const std::uint64_t pattern = random() % 4;
  const auto draw = [&]() -> Key {
    if (pattern == 0) return static_cast<Key>(random() % 40 * devices);  // one owner
    if (pattern == 1) return static_cast<Key>(random() % 60 - 30);
    return random() % 4 == 0 ? extremes[random() % extremes.size()] : static_cast<Key>(random());
  };
  std::vector<std::vector<Key>> ids(devices);
  for (std::vector<Key>& list : ids) {
    list.resize(random() % 4 == 0 ? 0 : random() % (devices > 9 ? 20 : 300));
    std::ranges::generate(list, draw);
  }
  return ids;
}

/// Two batches go through each ring, so the second meets the first one's buffers.
template <class Key, class T, class Partitioner>
void check_random_lookups(const line_mesh& mesh, std::mt19937_64& random, mx::index_t width) {
  const std::vector<mx::index_t> chunks{0, mesh.size() > 9 ? 5 : 7, 64};
  const mx::ring_options options{.chunk_rows = chunks[random() % chunks.size()],
                                 .peers_per_step = static_cast<int>(1 + random() % 2 * (random() % mesh.size())),
                                 .deduplicate = random() % 4 != 0};
  auto rings = mx::per_device(
      mesh, [&](auto& device) { return mx::make_ring<Key, T, x>(device, width, Partitioner{}, options); });
  for (int batch = 0; batch < 2; ++batch) {
    const auto ids = random_ids<Key>(random, mesh.size());
    const std::uint64_t kind = random() % 3;
    CAPTURE(mesh.size(), sizeof(Key), width, options.chunk_rows, options.peers_per_step, options.deduplicate, batch,
            kind);
    const auto rows = mx::shard_map<ragged_rows>([&](auto& device, auto mine) {
      const row_of_key table{device.id()};
      if (kind == 0) return mx::ring_lookup(rings[device], mine, table);
      if (kind == 1) return mx::ring_lookup(rings[device], mine, mx::cooperative(table));
      return mx::ring_lookup(rings[device], mine, mx::on_stream([&](auto keys, auto out, auto stream) {
                               serve_batch(keys, out, stream, device.id());
                             }));
    })(deal(mesh, ids));
    CHECK((values_of(rows) == serial_lookup<T>(ids, width, mesh.size(), Partitioner{})));
  }
}

SUITE_CASE("random lookups equal a serial one") {
  for (const int count : counts({1, 2, 3, 4, 5, 6, 7, 8, 9, 64})) {
    if (count > 8 && over_nccl()) continue;  // More than a node has. The run with copies takes these.
    const auto mesh = line(count);
    std::mt19937_64 random(count);
    for (int round = 0; round < (platform::on_host && count < 64 ? 8 : 1); ++round) {
      for (const mx::index_t width : {1, 3, 128}) {
        if (count < 64 || width != 3)
          check_random_lookups<std::int64_t, std::uint32_t, mx::modulo_partitioner>(mesh, random, width);
        if (count < 64 || width == 3)
          check_random_lookups<std::int32_t, std::uint8_t, mx::hash_partitioner>(mesh, random, width);
      }
    }
  }
}

struct by_thousands {
  MESHAX_HOST_DEVICE int operator()(std::uint64_t key, int devices) const {
    return static_cast<int>(key / 1000 % devices);
  }
};

SUITE_CASE("a ring runs over one axis of a larger mesh, with the caller's partitioner") {
  const auto mesh = grid(2, 3);
  const std::vector<std::vector<std::uint64_t>> ids{{5, 2005}, {1000, ~0ULL}, {}, {4000, 5, 5}, {2}, {1999}};
  const auto rows = mx::shard_map<mx::spec<mx::ragged<x, y>, mx::none>>([&](auto& device, auto mine) {
    auto ring = mx::make_ring<std::uint64_t, std::uint32_t, y>(device, 2, by_thousands{});
    return mx::ring_lookup(ring, mine, row_of_key{device.id()});
  })(mx::shard<mx::spec<mx::ragged<x, y>>>(mesh, std::vector<std::uint64_t>{5, 2005, 1000, ~0ULL, 4000, 5, 5, 2, 1999},
                                           std::vector{2, 2, 0, 3, 1, 1}));
  auto expected = serial_lookup<std::uint32_t>(ids, 2, 3, by_thousands{});
  for (std::size_t i = 8; i < expected.size(); ++i) expected[i] += 3;  // served by the second row of devices
  CHECK(values_of(rows) == expected);
}

SUITE_CASE("a routing is made ahead, outlives its ids and serves several lookups") {
  const auto mesh = line(2);
  const id_lists first{{0, 1, 2, 2}, {0, 3, 2, 1}};
  const id_lists second{{7}, {8, 8, 9}};
  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, std::uint32_t, x>(device, 2); });
  auto routings = mx::per_device(
      mesh, [&](auto& device) { return mx::route_ids(rings[device], mx::to_device(device, first[device.id()])); });
  if (mesh.first_local() == 0) {
    CHECK(routings[0].ids() == 4);
    CHECK(routings[0].keys_to(1) == 1);
    CHECK(routings[0].keys_from(1) == 2);
    CHECK(routings[0].keys_from(0) == 2);
  }
  const auto routed = mx::shard_map<ragged_rows>(
      mesh, [&](auto& device) { return mx::ring_lookup(rings[device], routings[device], row_of_key{device.id()}); });
  const auto direct = mx::shard_map<ragged_rows>(
      [&](auto& device, auto mine) { return mx::ring_lookup(rings[device], mine, row_of_key{device.id()}); });
  for (int round = 0; round < 2; ++round) {
    CHECK(values_of(direct(deal(mesh, second))) == serial_lookup<std::uint32_t>(second, 2, 2));
    CHECK(values_of(routed()) == serial_lookup<std::uint32_t>(first, 2, 2));
  }
}

SUITE_CASE("a large batch with hot keys fills the caller's array") {
  const auto mesh = line(3);
  std::mt19937_64 random(3);
  id_lists ids(3, std::vector<std::int64_t>(20000));
  for (auto& list : ids)
    std::ranges::generate(list, [&] { return static_cast<std::int64_t>(random() % (1 + random() % 5000)); });
  auto rows = mx::empty<std::uint32_t, ragged_rows>(mesh, {60000, 64});
  mx::shard_map([](auto& device, auto mine, auto out) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 64, {.chunk_rows = 300});
    mx::ring_lookup(ring, mine, row_of_key{device.id()}, mx::into(out));
  })(deal(mesh, ids), mx::into(rows));
  CHECK((values_of(rows) == serial_lookup<std::uint32_t>(ids, 64, 3)));
}

// It has several of a GPU's tiles, and more ids than a simulated grid has threads.
SUITE_CASE("a long batch of narrow rows has repeats in every part") {
  std::mt19937_64 random(4);
  id_lists ids{std::vector<std::int64_t>(17000), {5}};
  std::ranges::generate(ids[0], [&] { return static_cast<std::int64_t>(random() % 3000); });
  const auto rows = mx::shard_map<ragged_rows>([](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 4);
    return mx::ring_lookup(ring, mine, row_of_key{device.id()});
  })(deal(line(2), ids));
  CHECK((values_of(rows) == serial_lookup<std::uint32_t>(ids, 4, 2)));
}

SUITE_CASE("a batch of all different ids follows one of all the same") {
  const auto mesh = line(2);
  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1); });
  const auto look_up = mx::shard_map<ragged_rows>(
      [&](auto& device, auto mine) { return mx::ring_lookup(rings[device], mine, row_of_key{device.id()}); });
  for (const id_lists& ids :
       {id_lists(2, std::vector<std::int64_t>(2000, -1)), id_lists(2, iota<std::int64_t>(2000, -1000))}) {
    CHECK((values_of(look_up(deal(mesh, ids))) == serial_lookup<std::uint32_t>(ids, 1, 2)));
  }
}

SUITE_CASE("offsets are 64-bit", "[one-process][large]") {
  constexpr mx::index_t count = (mx::index_t{1} << 24) + 1;
  constexpr mx::index_t width = 128;
  std::vector<std::int32_t> ids(count + 1);
  for (mx::index_t i = 0; i <= count; ++i) ids[i] = static_cast<std::int32_t>(i % 1009);
  const auto rows = mx::shard_map<ragged_rows>([](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int32_t, std::uint16_t, x>(device, width);
    return mx::ring_lookup(ring, mine, row_of_key{device.id()});
  })(mx::shard<mx::spec<mx::ragged<x>>>(line(2), ids, std::vector<mx::index_t>{count, 1}));
  for (const mx::index_t start : {mx::index_t{0}, count / 2 - 1000, count - 1999}) {
    const std::vector<std::vector<std::int32_t>> part{{ids.begin() + start, ids.begin() + start + 2000}};
    CHECK((mx::to_host(rows, {start, start + 2000}).to_vector() == serial_lookup<std::uint16_t>(part, width, 2)));
  }
}

}  // namespace test::lookup

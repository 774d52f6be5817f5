// Each key has one owner, each ring one twin on every device, and each table one device.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "embedding/tables.hpp"
#include "support/lookup.hpp"
#include "support/salted.hpp"

namespace test::owners {

template <class Partitioner = mx::modulo_partitioner>
auto rings_of(const line_mesh& mesh, Partitioner partitioner = {}) {
  return mx::per_device(mesh,
                        [&](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 1, partitioner); });
}

auto tables_of(const line_mesh& mesh) {
  return mx::per_device(mesh, [](auto& device) { return make_table(device, 1, {.initial_range = 0}, mx::sgd{1}); });
}

auto first_ids(line_device& device, mx::index_t count = 100) {
  return mx::to_device(device, iota<std::int64_t>(count));
}

struct constant_row {
  float value;
  MESHAX_HOST_DEVICE void operator()(std::int64_t /*key*/, mx::view<float, 1> row) const { row(0) = value; }
};

/// Knows the keys below 100, and writes only their odd columns. A group writes from its last thread down.
struct partial_rows {
  MESHAX_HOST_DEVICE void operator()(std::int64_t key, mx::view<std::uint8_t, 1> row) const {
    for (mx::index_t j = 1; key < 100 && j < row.extent(0); j += 2) row(j) = 7;
  }

  template <class Group>
  MESHAX_HOST_DEVICE void operator()(Group group, std::int64_t key, mx::view<std::uint8_t, 1> row) const {
    for (mx::index_t j = 1 + 2 * mx::index_t{group.size() - 1 - group.rank()}; key < 100 && j < row.extent(0);
         j += 2 * mx::index_t{group.size()})
      row(j) = 7;
  }
};

struct partial_batch {
  mx::view<const std::int64_t, 1> keys;
  mx::view<std::uint8_t, 2> rows;

  MESHAX_DEVICE void operator()(mx::index_t i) const {
    partial_rows{}(keys(i), mx::view<std::uint8_t, 1>(&rows(i, 0), rows.extent(1)));
  }
};

struct full_rows {
  MESHAX_HOST_DEVICE void operator()(std::int64_t /*key*/, mx::view<std::uint8_t, 1> row) const {
    for (mx::index_t j = 0; j < row.extent(0); ++j) row(j) = 255;
  }
};

SUITE_CASE("what a functor leaves unwritten is zeros") {
  const auto mesh = line(2);
  const key_list keys = iota<std::int64_t>(20, 90);
  const auto ids = deal(mesh, std::vector{keys, keys});
  const auto look_up = mx::shard_map<ragged_rows>([](auto& device, auto mine, mx::index_t width, int kind) {
    auto ring = mx::make_ring<std::int64_t, std::uint8_t, x>(device, width, {.chunk_rows = 3});
    mx::ring_lookup(ring, mine, full_rows{});
    if (kind == 0) return mx::ring_lookup(ring, mine, partial_rows{});
    if (kind == 1) return mx::ring_lookup(ring, mine, mx::cooperative(partial_rows{}));
    return mx::ring_lookup(ring, mine, mx::on_stream([](auto asked, auto rows, auto stream) {
                             launch(stream, asked.extent(0), partial_batch{asked, rows});
                           }));
  });
  for (const mx::index_t width : {3, 36, 528}) {
    std::vector<std::uint8_t> expected(40 * width);
    for (mx::index_t i = 0; i < 40 * width; ++i) expected[i] = keys[i / width % 20] < 100 && i % width % 2 == 1 ? 7 : 0;
    for (int kind = 0; kind < 3; ++kind) {
      CAPTURE(width, kind);
      CHECK((values_of(look_up(ids, width, kind)) == expected));
    }
  }
}

SUITE_CASE("a routing serves another ring only if that names the same owners") {
  const auto mesh = line(2);
  auto rings = rings_of(mesh, salted{1});
  const auto look_up = mx::shard_map<ragged_rows>(mesh, [&](auto& device, salted other) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 2, other);
    return mx::ring_lookup(ring, mx::route_ids(rings[device], first_ids(device)), row_of_key{device.id()});
  });
  const auto expected = serial_lookup<std::uint32_t>(std::vector(2, iota<std::int64_t>(100)), 2, 2, salted{1});
  CHECK(values_of(look_up(salted{1})) == expected);
  CHECK(values_of(look_up(salted{1, 5})) == expected);
  CHECK_ERROR(look_up(salted{2}), "routing was made with another partitioner", "for key");
}

/// The salt is in the device's memory, and only the keys below 100 may be asked about.
struct salted_by_key {
  const std::uint64_t* salts;
  MESHAX_HOST_DEVICE int operator()(std::int64_t key, int devices) const { return salted{salts[key]}(key, devices); }
};

SUITE_CASE("devices whose partitioners disagree are refused") {
  const auto mesh = line(2);
  const auto by_value = [](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, salted{static_cast<std::uint64_t>(device.id())});
    mx::route_ids(ring, first_ids(device));
  };
  CHECK_ERROR(on_each(mesh, by_value), "partitioners disagree", "sends key");

  const auto by_type = [](line_device& device) {
    auto by_modulo = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto by_hash = mx::make_ring<std::int64_t, float, x>(device, 1, mx::hash_partitioner{});
    device.id() == 0 ? mx::route_ids(by_modulo, first_ids(device)) : mx::route_ids(by_hash, first_ids(device));
  };
  CHECK_ERROR(on_each(mesh, by_type), "differ in", "partitioner");

  // Each device has its own copy of a map, and one of them has a slip in it.
  std::vector<std::uint64_t> salts(100, 1);
  std::int64_t slip = 0;
  while (salted{1}(slip, 2) != 1 || salted{2}(slip, 2) != 0) ++slip;
  const auto look_up = mx::shard_map<ragged_rows>(mesh, [&](auto& device, bool slipped) {
    std::vector<std::uint64_t> mine = salts;
    if (slipped && device.id() == 1) mine[slip] = 2;
    const auto map = mx::to_device(device, mine);
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, salted_by_key{map.data()});
    return mx::ring_lookup(ring, first_ids(device), row_of_key{device.id()});
  });
  CHECK(values_of(look_up(false)) ==
        serial_lookup<std::uint32_t>(std::vector(2, iota<std::int64_t>(100)), 1, 2, salted{1}));
  CHECK_ERROR(look_up(true), "partitioners disagree", "key " + std::to_string(slip) + " ");
}

SUITE_CASE("a table refuses a ring that gives its keys to other devices") {
  const auto mesh = line(2);
  auto tables = tables_of(mesh);
  auto rings = rings_of(mesh, salted{1});
  on_each(mesh, [&](line_device& device) {
    mx::ring_push(rings[device], first_ids(device), upload_rows<float>(device, floats(100, 1), 100, 1),
                  tables[device].updater());
  });
  const auto look_up = mx::shard_map<ragged_rows>(mesh, [&](auto& device, salted partitioner) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, partitioner);
    return mx::ring_lookup(ring, first_ids(device), tables[device].finder());
  });
  CHECK(values_of(look_up(salted{1, 5})) == floats(200, -2));
  CHECK_ERROR(look_up(salted{2}), "holds key", "another partitioner");
  CHECK(values_of(look_up(salted{1})) == floats(200, -2));

  const auto with_own_functor = [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, salted{2});
    const auto find_rows = [&](mx::view<const std::int64_t, 1> keys, mx::view<float, 2> rows, platform::stream) {
      tables[device].find(keys, mx::into(rows));
    };
    mx::ring_lookup(ring, first_ids(device), mx::on_stream(find_rows));
  };
  CHECK_ERROR(on_each(mesh, with_own_functor), "holds key", "another partitioner");

  const auto with_own_update = [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, salted{2});
    const auto step = [&](mx::view<const std::int64_t, 1> keys, mx::view<const float, 2> sums, platform::stream) {
      tables[device].update(keys, sums);
    };
    mx::ring_push(ring, first_ids(device), upload_rows<float>(device, floats(100, 1), 100, 1), mx::on_stream(step));
  };
  CHECK_ERROR(on_each(mesh, with_own_update), "holds key", "another partitioner");
}

SUITE_CASE("two rings of one width are not mistaken for each other") {
  const auto mesh = line(2);
  auto users = rings_of(mesh);
  auto items = rings_of(mesh);
  enum class form { ids, legs, routings };
  const auto look_up = mx::shard_map<ragged_rows>(mesh, [&](auto& device, form how, bool swapped) {
    const bool other_way = swapped && device.id() == 1;
    auto& first = other_way ? items[device] : users[device];
    auto& second = other_way ? users[device] : items[device];
    const constant_row row{other_way ? 2.0F : 1.0F};
    const auto ids = first_ids(device, 4);
    if (how == form::ids) return mx::ring_lookup(first, ids, row);
    if (how == form::legs) return std::get<0>(mx::ring_lookup(mx::leg(first, ids, row), mx::leg(second, ids, row)));
    return mx::ring_lookup(first, mx::route_ids(users[device], ids), row);
  });
  for (const form how : {form::ids, form::legs, form::routings}) {
    CHECK_ERROR(look_up(how, true), "make its rings, and use them, in the same order");
    CHECK(values_of(look_up(how, false)) == floats(8, 1));
  }
}

SUITE_CASE("routings from rings with different partitioners are not mistaken for each other") {
  const auto mesh = line(2);
  const auto look_up = mx::shard_map<ragged_rows>(mesh, [](auto& device, bool differently) {
    const auto routed_with = [&](salted partitioner) {
      auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, partitioner);
      return mx::route_ids(ring, first_ids(device));
    };
    const auto first = routed_with(salted{1});
    // It names the same owners, so the counts cannot tell the two routings apart.
    const auto second = routed_with(salted{1, 5});
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, salted{1});
    return mx::ring_lookup(ring, differently && device.id() == 1 ? second : first, row_of_key{device.id()});
  });
  CHECK_ERROR(look_up(true), "devices disagree", "routings from the same call");
  CHECK(values_of(look_up(false)) ==
        serial_lookup<std::uint32_t>(std::vector(2, iota<std::int64_t>(100)), 1, 2, salted{1}));
}

SUITE_CASE("a ring that one device has made again still pairs with the others") {
  const auto mesh = line(2);
  auto rings = rings_of(mesh);
  const auto rows = mx::shard_map<ragged_rows>(mesh, [&](auto& device) {
    mx::ring_lookup(rings[device], mx::route_ids(rings[device], first_ids(device, 4)), constant_row{2});
    if (device.id() == 1) rings[device] = mx::make_ring<std::int64_t, float, x>(device, 1);
    return mx::ring_lookup(rings[device], first_ids(device, 4), constant_row{3});
  })();
  CHECK(values_of(rows) == floats(8, 3));
}

SUITE_CASE("what belongs to one device is refused in another's body", "[one-process]") {
  const auto mesh = line(2);
  auto tables = tables_of(mesh);
  auto rings = rings_of(mesh);
  const auto routings =
      mx::per_device(mesh, [&](auto& device) { return mx::route_ids(rings[device], first_ids(device)); });
  const auto bags = mx::per_device(
      mesh, [](auto& device) { return mx::make_bags(device, mx::to_device(device, std::vector{0, 100})); });
  auto& table = tables[0];
  auto& ring = rings[0];
  const auto& routing = routings[0];
  const auto& bag = bags[0];
  const auto on_second = [&](const std::function<void(line_device&)>& misuse) {
    on_each(mesh, [&](line_device& device) {
      if (device.id() == 1) misuse(device);
    });
  };
  const std::vector<std::function<void(line_device&)>> table_calls{
      [&](line_device& device) { insert(device, table, {1}); },
      [&](line_device& device) { find(device, table, {1}); },
      [&](line_device& device) { mx::ring_lookup(rings[device], first_ids(device), table.inserter()); },
      [&](line_device& /*device*/) { table.size(); },
      [&](line_device& /*device*/) { table.clear(); },
      [&](line_device& /*device*/) { table.reserve(1000); },
      [&](line_device& /*device*/) { table.set_steps(1); },
      [&](line_device& /*device*/) { table.device_view(); }};
  for (const auto& call : table_calls) CHECK_ERROR(on_second(call), "embedding table of device 0", "number 1");
  CHECK(table.size() == 0);

  const constant_row row{1};
  CHECK_ERROR(on_second([&](line_device& /*device*/) { tables[0].clear(); }), "table of device 0", "values[device]");
  CHECK_NOTHROW(on_second([&](line_device& /*device*/) { tables[1].clear(); }));
  CHECK_ERROR(on_second([&](line_device& /*device*/) { mx::ring_lookup(ring, routing, row); }), "ring of device 0");
  CHECK_ERROR(on_second([&](line_device& device) { mx::route_ids(ring, first_ids(device)); }), "ring of device 0");
  CHECK_ERROR(on_second([&](line_device& /*device*/) { mx::ring_statistics(ring, routing); }), "ring of device 0");
  CHECK_ERROR(on_second([&](line_device& device) { mx::ring_lookup(rings[device], routing, row); }),
              "routing was made on another device");
  CHECK_ERROR(on_second([&](line_device& device) { mx::ring_lookup(rings[device], routings[device], bag, row); }),
              "bags were made on another device");
  CHECK_ERROR(on_each(line(1), [&](line_device& /*device*/) { table.clear(); }), "of another set");
}

}  // namespace test::owners

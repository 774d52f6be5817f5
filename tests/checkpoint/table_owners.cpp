// A table's keys come back to the devices that its ring asks, and every ring gets its own tables back.

#include <cstdint>
#include <vector>

#include "folder.hpp"
#include "support/salted.hpp"

namespace test::table_owners {

using key = std::int64_t;
using floats = std::vector<float>;
constexpr mx::index_t keys = 40;

/// The rings run along x.
auto rings_of(const grid_mesh& mesh, std::uint64_t salt, std::uint64_t more_on_each_device = 0) {
  return mx::per_device(mesh, [&](auto& device) {
    return mx::make_ring<key, float, x>(device, 1, salted{salt + more_on_each_device * device.id()});
  });
}

auto tables_of(const grid_mesh& mesh, const mx::table_options& options = {.initial_range = 0}) {
  return mx::per_device(
      mesh, [&](auto& device) { return mx::make_embedding_table<key, float>(device, 1, mx::sgd{1}, options); });
}

using ring_list = decltype(rings_of(std::declval<grid_mesh>(), 0));
using table_list = decltype(tables_of(std::declval<grid_mesh>()));

/// Each device adds `amounts[its index along y]` to every row.
void train(const grid_mesh& mesh, ring_list& rings, table_list& tables, const floats& amounts) {
  mx::shard_map(mesh, [&](auto& device) {
    const floats gradients(keys, -amounts[mx::axis_index<y>(device)]);
    mx::ring_push(rings[device], mx::to_device(device, iota<key>(keys)),
                  mx::to_device(device, matrix(gradients, keys, 1)), tables[device].updater());
  })();
}

/// Every key's row, as each device sees it.
floats rows_of(const grid_mesh& mesh, ring_list& rings, table_list& tables) {
  return values_of(mx::shard_map<mx::spec<mx::ragged<x, y>, mx::none>>(mesh, [&](auto& device) {
    return mx::ring_lookup(rings[device], mx::to_device(device, iota<key>(keys)), tables[device].finder());
  })());
}

floats on_devices(const floats& values) {
  floats rows;
  for (const float value : values) rows.insert(rows.end(), keys, value);
  return rows;
}

SUITE_CASE("an item that names the wrong ring is refused") {
  const auto mesh = grid(2, 1);
  const folder dir(mesh);
  auto right = rings_of(mesh, 1);
  auto wrong = rings_of(mesh, 2);
  auto tables = tables_of(mesh);
  train(mesh, right, tables, {1});
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "saved", 0, {{"t", tables, wrong}}); }), "has key",
                 "name the ring that routes to the table");
  mx::save_checkpoint(dir / "saved", 0, {{"t", tables, right}});

  const mx::checkpoint saved(dir / "saved");
  mx::restore(saved, {{"t", tables, wrong}});
  CHECK_ERROR(rows_of(mesh, right, tables), "holds key", "restored through a ring with another partitioner");
  CHECK(rows_of(mesh, wrong, tables) == on_devices({2, 2}));

  auto uneven = rings_of(mesh, 3, 1);
  check_mentions(own_message([&] { mx::restore(saved, {{"t", tables, uneven}}); }), "partitioners disagree");
  CHECK(rows_of(mesh, wrong, tables) == on_devices({2, 2}));
}

/// Every device takes every key for its own.
struct always_here {
  int position;
  MESHAX_HOST_DEVICE int operator()(key /*key*/, int /*devices*/) const { return position; }
};

SUITE_CASE("a key that was saved twice restores only if its entries are equal") {
  const auto mesh = grid(2, 1);
  const folder dir(mesh);
  const auto save_with_difference = [&](const char* name, float difference) {
    auto tables = tables_of(mesh);
    const auto rings = mx::per_device(
        mesh, [](auto& device) { return mx::make_ring<key, float, x>(device, 1, always_here{device.id()}); });
    mx::shard_map(mesh, [&](auto& device) {
      floats rows(keys, 5);
      rows[7] += difference * static_cast<float>(device.id());
      tables[device].assign(mx::to_device(device, iota<key>(keys)), mx::to_device(device, matrix(rows, keys, 1)));
    })();
    mx::save_checkpoint(dir / name, 0, {{"t", tables, rings}});
    return mx::checkpoint(dir / name);
  };
  auto rings = rings_of(mesh, 1);
  auto tables = tables_of(mesh);
  mx::restore(save_with_difference("equal", 0), {{"t", tables, rings}});
  const mx::checkpoint unequal = save_with_difference("unequal", 1);
  check_mentions(own_message([&] { mx::restore(unequal, {{"t", tables, rings}}); }), "key 7 twice");
  CHECK(rows_of(mesh, rings, tables) == on_devices({5, 5}));
}

SUITE_CASE("rings over one axis of a mesh each get their own tables back") {
  const auto mesh = grid(2, 2);
  const folder dir(mesh);
  auto rings = rings_of(mesh, 1);
  auto tables = tables_of(mesh);
  train(mesh, rings, tables, {1, 1});
  mx::save_checkpoint(dir / "equal", 0, {{"t", tables, rings}});
  CHECK(mx::checkpoint(dir / "equal").names() == names{"t.keys", "t.rows"});
  train(mesh, rings, tables, {0, 9});
  mx::save_checkpoint(dir / "apart", 0, {{"t", tables, rings}});
  const mx::checkpoint apart(dir / "apart");
  CHECK(apart.names() == names{"t.keys", "t.rows", "t.set1.keys", "t.set1.rows"});

  auto restored = tables_of(mesh);
  mx::restore(apart, {{"t", restored, rings}});
  CHECK(rows_of(mesh, rings, restored) == on_devices({2, 20, 2, 20}));

  const auto shorter = grid(1, 2);
  auto short_rings = rings_of(shorter, 1);
  auto whole_tables = tables_of(shorter);
  mx::restore(apart, {{"t", whole_tables, short_rings}});
  CHECK(rows_of(shorter, short_rings, whole_tables) == on_devices({2, 20}));

  const auto narrower = grid(2, 1);
  auto one_ring = rings_of(narrower, 1);
  auto one_set = tables_of(narrower);
  check_mentions(own_message([&] { mx::restore(apart, {{"t", one_set, one_ring}}); }), "2 different sets",
                 "this mesh has 1");
  mx::restore(apart, {{"t.set1", one_set, one_ring}});
  CHECK(rows_of(narrower, one_ring, one_set) == on_devices({20, 20}));
  mx::restore(apart, {{"t.set0", one_set, one_ring}});
  CHECK(rows_of(narrower, one_ring, one_set) == on_devices({2, 2}));
}

SUITE_CASE("sets of tables that differ only in their order of use are both saved") {
  const auto mesh = grid(1, 2);
  const folder dir(mesh);
  auto rings = rings_of(mesh, 1);
  auto tables = tables_of(mesh, {.max_bytes = 4096, .when_full = mx::full_policy::evict});
  train(mesh, rings, tables, {1, 1});
  mx::save_checkpoint(dir / "equal", 0, {{"t", tables, rings}});
  CHECK(mx::checkpoint(dir / "equal").names().size() == 3);
  mx::shard_map(mesh, [&](auto& device) {
    mx::ring_lookup(rings[device], mx::to_device(device, iota<key>(1, device.id())), tables[device].finder());
  })();
  mx::save_checkpoint(dir / "apart", 0, {{"t", tables, rings}});
  CHECK(mx::checkpoint(dir / "apart").names().size() == 6);
}

SUITE_CASE("deltas follow sets of tables that come apart, and keys that change their owners") {
  const auto mesh = grid(2, 2);
  const folder dir(mesh);
  const mx::checkpoint_series series(dir.path(), {.full_every = 9});
  auto rings = rings_of(mesh, 1);
  auto tables = tables_of(mesh);
  mx::index_t step = 0;
  const auto saves_delta = [&](const floats& amounts) {
    train(mesh, rings, tables, amounts);
    series.save(++step, {{"t", tables, rings}});
    const mx::checkpoint saved(series.path_of(step));
    auto restored = tables_of(mesh);
    mx::restore(saved, {{"t", restored, rings}});
    CHECK(rows_of(mesh, rings, restored) == rows_of(mesh, rings, tables));
    return saved.base_step().has_value();
  };
  CHECK(!saves_delta({1, 1}));
  CHECK(saves_delta({1, 1}));
  CHECK(!saves_delta({0, 9}));
  CHECK(saves_delta({0, 1}));
  rings = rings_of(mesh, 2);
  mx::restore(mx::checkpoint(series.path_of(step)), {{"t", tables, rings}});
  CHECK(saves_delta({0, 0}));
}

}  // namespace test::table_owners

// Tables that evict, across a save and a restore.

#include <algorithm>
#include <random>

#include "embedding/tables.hpp"
#include "folder.hpp"

namespace test::resumed_tables {

constexpr mx::index_t room = 64;

struct model {
  mx::embedding_table<std::int64_t, mx::half, platform, mx::adam> table;
  mx::ring<std::int64_t, mx::half, platform> ring;
};

/// The tables of the first `evicting` devices evict, and the others grow.
inline mx::per_device<model> make_models(const line_mesh& mesh, int evicting) {
  return {mesh, [&](line_device& device) {
            const mx::table_options capped{.max_bytes = room * 60, .when_full = mx::full_policy::evict};
            return model{
                make_table<mx::half>(device, 1, device.id() < evicting ? capped : mx::table_options{}, mx::adam{0.01}),
                mx::make_ring<std::int64_t, mx::half, x>(device, 1, {.chunk_rows = 5})};
          }};
}

inline mx::checkpoint_items items_of(mx::per_device<model>& models) {
  return {{"t", models, &model::table, &model::ring}};
}

/// Each step has some of 150 keys for each device. The gradients are whole numbers, so their sums are exact.
inline void train(const line_mesh& mesh, mx::per_device<model>& models, int first, int stop) {
  on_each(mesh, [&](line_device& device) {
    auto& [table, ring] = models[device];
    for (int step = first; step < stop; ++step) {
      std::mt19937_64 random(std::uint64_t{100} * step + device.id());
      key_list ids(20);
      for (std::int64_t& id : ids) id = static_cast<std::int64_t>(random() % (std::uint64_t{150} * mesh.size()));
      const auto routing = mx::route_ids(ring, mx::to_device(device, ids));
      mx::ring_lookup(ring, routing, table.inserter());
      const floats gradients(ids.size(), static_cast<float>(step % 3 + 1));
      mx::ring_push(ring, routing, upload_rows<mx::half>(device, gradients, std::ssize(ids), 1), table.updater());
    }
  });
}

inline std::vector<floats> rows_of(const line_mesh& mesh, mx::per_device<model>& models) {
  std::vector<floats> rows(mesh.size());
  on_each(mesh, [&](line_device& device) {
    rows[device.id()] = find(device, models[device].table, iota<std::int64_t>(mx::index_t{150} * mesh.size()));
  });
  return rows;
}

SUITE_CASE("a resumed run of tables that evict equals an unbroken one") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const int evicting = GENERATE_COPY(1, mesh.size());
  auto unbroken = make_models(mesh, evicting);
  train(mesh, unbroken, 0, 8);
  mx::save_checkpoint(dir / "saved", 8, items_of(unbroken));
  const mx::checkpoint saved(dir / "saved");
  CHECK(saved.names() == names{"t.keys", "t.last_use", "t.rows", "t.state"});

  auto growing = make_models(mesh, 0);
  mx::restore(saved, items_of(growing));
  auto resumed = make_models(mesh, evicting);
  mx::restore(saved, items_of(resumed));
  train(mesh, unbroken, 8, 12);
  train(mesh, resumed, 8, 12);
  CHECK(rows_of(mesh, resumed) == rows_of(mesh, unbroken));
  if (mesh.first_local() == 0) CHECK(resumed[0].table.evicted() > 0);

  mx::restore(saved, items_of(resumed));
  CHECK(rows_of(mesh, growing) == rows_of(mesh, resumed));
}

SUITE_CASE("a restored table keeps its most used keys, on another number of devices too") {
  const auto mesh = line(2);
  const folder dir(mesh);
  auto models = make_models(mesh, 2);
  const key_list hot = iota<std::int64_t>(16);
  on_each(mesh, [&](line_device& device) {
    auto& [table, ring] = models[device];
    for (const key_list& ids : {hot, iota<std::int64_t>(room - 16, 16), hot})
      mx::ring_lookup(ring, mx::to_device(device, ids), table.inserter());
  });
  mx::save_checkpoint(dir / "saved", 0, items_of(models));

  const auto one = line(1);
  auto restored = make_models(one, 1);
  mx::restore(mx::checkpoint(dir / "saved"), items_of(restored));
  on_each(one, [&](line_device& device) {
    CHECK(restored[device].table.max_size() == room);
    insert(device, restored[device].table, iota<std::int64_t>(room - 16, 1000));
    CHECK(present(device, restored[device].table, iota<std::int64_t>(room)) == hot);
  });
}

SUITE_CASE("Adam takes no step without the count of updates that another tool's folder lacks") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  auto unbroken = make_models(mesh, 0);
  train(mesh, unbroken, 0, 2);
  mx::save_checkpoint(dir / "theirs", 2, items_of(unbroken));
  dir.alone([&] {
    for (const char* top : {"zarr.json", "_METADATA"}) fs::remove(dir / "theirs" / top);
    for (const std::string& array : dir.entries("theirs")) {
      std::string text = read_file(dir / "theirs" / array / "zarr.json");
      write_file(dir / "theirs" / array / "zarr.json", text.replace(text.find("meshax"), 6, "theirs"));
    }
  });

  auto resumed = make_models(mesh, 0);
  mx::restore(mx::checkpoint(dir / "theirs"), items_of(resumed));
  CHECK(rows_of(mesh, resumed) == rows_of(mesh, unbroken));
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "ours", 2, items_of(resumed)); }), "set_steps");
  CHECK_ERROR(train(mesh, resumed, 2, 3), "count of updates", "set_steps");

  mx::restore(mx::checkpoint(dir / "theirs"), items_of(resumed));
  for (const int id : local_ids(mesh)) resumed[id].table.set_steps(2);
  train(mesh, resumed, 2, 3);
  train(mesh, unbroken, 2, 3);
  CHECK(rows_of(mesh, resumed) == rows_of(mesh, unbroken));
}

}  // namespace test::resumed_tables

#include <map>

#include "folder.hpp"

namespace tables {

using namespace test;
using key = std::int64_t;
constexpr mx::index_t width = 3;

struct model {
  mx::embedding_table<key, mx::half, platform, mx::adam> table;
  mx::ring<key, mx::half, platform, mx::hash_partitioner, mx::axes<y>> ring;
};

/// The ring runs along x, so the tables are replicated along y.
mx::per_device<model> make_models(const grid_mesh& mesh, mx::index_t row_width = width, std::size_t max_bytes = 0) {
  return {mesh, [&](auto& device) {
            return model{
                mx::make_embedding_table<key, mx::half>(device, row_width, mx::adam{}, {.max_bytes = max_bytes}),
                mx::make_ring<key, mx::half, x>(device, row_width, mx::hash_partitioner{})};
          }};
}

mx::checkpoint_items items_of(mx::per_device<model>& models) { return {{"t", models, &model::table, &model::ring}}; }

std::vector<key> owned(key first, key stop, int position, int devices) {
  std::vector<key> keys;
  for (key k = first; k < stop; ++k) {
    if (mx::hash_partitioner{}(k, devices) == position) keys.push_back(k);
  }
  return keys;
}

/// Column j of a key's row, and then of its state.
float value_of(key k, mx::index_t j) { return static_cast<float>(k * 4 + j); }

template <class T, std::size_t Rank>
mx::view<T, Rank> in(const mx::detail::buffer& memory, std::size_t count, mx::index_t columns = 0) {
  return mx::detail::make_view<Rank>(memory.as<T>(), mx::detail::make_dims(count, columns));
}

struct entries {
  std::vector<key> keys;
  std::vector<mx::half> rows;
  std::vector<float> state;

  explicit entries(std::vector<key> given) : keys(std::move(given)) {
    for (const key k : keys) {
      for (mx::index_t j = 0; j < width; ++j) rows.emplace_back(value_of(k, j));
      for (mx::index_t j = width; j < 3 * width; ++j) state.push_back(value_of(k, j));
    }
  }

  /// Assigns them to the table, or replaces them with the table's.
  void transfer(mx::detail::device_context& device, model& m, bool assign) {
    const std::array host{std::as_writable_bytes(std::span(keys)), std::as_writable_bytes(std::span(rows)),
                          std::as_writable_bytes(std::span(state))};
    std::vector<mx::detail::buffer> memory;
    for (const auto bytes : host) {
      device.upload(memory.emplace_back(device.backend(), bytes.size()).data(), bytes.data(), bytes.size());
    }
    const auto k = in<key, 1>(memory[0], keys.size());
    const auto r = in<mx::half, 2>(memory[1], keys.size(), width);
    const auto s = in<float, 2>(memory[2], keys.size(), 2 * width);
    assign ? m.table.assign(k, r, s) : m.table.export_entries(0, mx::into(k), mx::into(r), mx::into(s));
    for (std::size_t i = 0; i < host.size(); ++i) device.download(host[i].data(), memory[i].data(), host[i].size());
  }
};

void fill(const grid_mesh& mesh, mx::per_device<model>& models, key first, key stop, int steps) {
  mx::detail::for_each_device(mesh, [&](int /*i*/, auto& device) {
    entries(owned(first, stop, mx::axis_index<x>(device), mx::axis_size<x>(device)))
        .transfer(mx::detail::context_of(device), models[device], true);
    models[device].table.set_steps(steps);
  });
}

void check_holds(const grid_mesh& mesh, mx::per_device<model>& models, key first, key stop, int steps) {
  std::vector<entries> found(mesh.local_size(), entries({}));
  mx::detail::for_each_device(mesh, [&](int i, auto& device) {
    found[i] = entries(std::vector<key>(models[device].table.size()));
    found[i].transfer(mx::detail::context_of(device), models[device], false);
  });
  for (const int id : local_ids(mesh)) {
    entries& mine = found[id - mesh.first_local()];
    const entries expected(mine.keys);
    CHECK(std::equal(mine.rows.begin(), mine.rows.end(), expected.rows.begin()));
    CHECK(mine.state == expected.state);
    std::sort(mine.keys.begin(), mine.keys.end());
    CHECK(mine.keys == owned(first, stop, id / mx::axis_size<y>(mesh), mx::axis_size<x>(mesh)));
    CHECK(models[id].table.steps() == steps);
  }
}

SUITE_CASE("tables come back with their optimiser state, on any ring") {
  const auto mesh = grid(count(4), 1);
  const folder dir(mesh);
  auto models = make_models(mesh);
  const key stop = GENERATE(-40, -39, 60);
  fill(mesh, models, -40, stop, 7);
  mx::save_checkpoint(dir / "saved", 0, items_of(models), {.chunk_bytes = 512, .buffer_bytes = 100});
  mx::pending_save pending = mx::save_checkpoint_async(dir / "later", 0, items_of(models));
  fill(mesh, models, 100, 120, 9);
  pending.wait();

  const std::uint64_t moved = mesh.bytes_moved();
  mx::restore(mx::checkpoint(dir / "later"), items_of(models));
  CHECK(mesh.bytes_moved() == moved);
  check_holds(mesh, models, -40, stop, 7);

  const mx::checkpoint saved(dir / "saved");
  CHECK(saved.names() == names{"t.keys", "t.rows", "t.state"});
  for (const auto& [rows, columns] : {std::pair{3, 1}, std::pair{2, 2}}) {
    const auto other = grid(rows, columns);
    const folder other_dir(other);
    auto restored = make_models(other);
    mx::restore(saved, items_of(restored));
    check_holds(other, restored, -40, stop, 7);
    mx::save_checkpoint(other_dir / "again", 0, items_of(restored));
    CHECK(mx::checkpoint(other_dir / "again").extents("t.rows") == std::vector<mx::index_t>{stop + 40, width});
    mx::restore(mx::checkpoint(other_dir / "again"), items_of(restored));
    check_holds(other, restored, -40, stop, 7);
  }
}

SUITE_CASE("tables that cannot take a checkpoint stay as they were") {
  const auto mesh = grid(count(2), 1);
  const folder dir(mesh);
  auto models = make_models(mesh);
  fill(mesh, models, 0, 400, 1);
  mx::save_checkpoint(dir / "saved", 0, items_of(models));
  const mx::checkpoint saved(dir / "saved");

  auto capped = make_models(mesh, width, 2000);
  fill(mesh, capped, 0, 10, 3);
  check_mentions(own_message([&] { mx::restore(saved, items_of(capped)); }), "holds at most", "max_bytes");
  check_holds(mesh, capped, 0, 10, 3);

  auto wider = make_models(mesh, width + 1);
  check_mentions(own_message([&] { mx::restore(saved, items_of(wider)); }), "(400, 3)", "(400, 4)");

  mx::per_device plain(mesh, [](auto& device) { return mx::make_embedding_table<key, mx::half>(device, width); });
  const mx::per_device rings(mesh, [](auto& device) { return mx::make_ring<key, mx::half, x>(device, width); });
  check_mentions(own_message([&] { mx::restore(saved, {{"t", plain, rings}}); }), "adam", "sgd");
  check_mentions(own_message([&] { mx::restore(saved, {{"u", plain, rings}}); }), "/u is not a table");

  dir.alone([&] {
    for (const char* top : {"zarr.json", "_METADATA"}) fs::remove(dir / "saved" / top);
  });
  check_mentions(own_message([&] { mx::restore(mx::checkpoint(dir / "saved"), items_of(models)); }), "lacks its");
}

}  // namespace tables

#include "folder.hpp"

namespace round_trip {

using namespace test;

SUITE_CASE("a checkpoint restores onto other meshes and specs") {
  const int zstd_level = GENERATE(0, 3);
  const bool background = GENERATE(false, true);
  const auto values = iota<float>(mx::index_t{11} * 7);
  const auto mesh = grid(2, 2);
  const folder dir(mesh);
  const auto replicated = mx::shard<whole_matrix>(mesh, matrix(values, 11, 7));
  const auto rows = mx::shard<by_rows>(mesh, matrix(values, 11, 7));
  const auto tiles = mx::shard<mx::spec<y, x>>(mesh, matrix(values, 11, 7));
  const mx::checkpoint_items items{{"replicated", replicated}, {"layer.rows", rows}, {"a/b/tiles", tiles}};
  mx::save_options options = in_crumbs(zstd_level);
  options.metadata = {{"note", "caf\xc3\xa9 \"1\"\n"}};
  if (background) {
    mx::save_checkpoint_async(dir / "saved", 42, items, options).wait();
  } else {
    mx::save_checkpoint(dir / "saved", 42, items, options);
  }
  CHECK(mesh.bytes_moved() == 0);
  CHECK(dir.entries() == names{"saved"});

  const mx::checkpoint saved(dir / "saved");
  CHECK(saved.step() == 42);
  CHECK(saved.metadata() == options.metadata);
  CHECK(saved.names() == names{"a/b/tiles", "layer.rows", "replicated"});
  const auto other = line(3);
  for (const std::string& name : saved.names()) {
    CHECK(saved.extents(name) == std::vector<mx::index_t>{11, 7});
    CHECK(saved.data_type(name) == "float32");
    CHECK(values_of(mx::restore<float, by_rows>(other, saved, name)) == values);
    auto columns = mx::empty<float, mx::spec<mx::none, mx::axes<y, x>>>(mesh, {11, 7});
    mx::restore(saved, {{name, columns}});
    CHECK(values_of(columns) == values);
  }
}

SUITE_CASE("a block that is larger than every buffer round-trips", "[one-process]") {
  const auto mesh = line(2);
  const folder dir(mesh);
  const auto values = iota<std::int32_t>(mx::index_t{2203} * 2201);
  const auto array = mx::shard<whole_matrix>(mesh, matrix(values, 2203, 2201));
  mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, {.zstd_level = -1, .chunk_bytes = 5 << 20});
  const bool equal =
      values_of(mx::restore<std::int32_t, by_rows>(line(1), mx::checkpoint(dir / "saved"), "w")) == values;
  CHECK(equal);
}

SUITE_CASE("blocks with a prime number of rows are cut to chunk_bytes") {
  const auto mesh = grid(count(2), under_mpi() ? 1 : 2);
  const folder dir(mesh);
  const mx::index_t rows = mx::index_t{53} * mx::axis_size<x>(mesh) - 1;
  const auto values = iota<float>(rows * 3);
  const auto array = mx::shard<by_rows>(mesh, matrix(values, rows, 3));
  mx::save_options options = in_crumbs();
  options.chunk_bytes = 100;
  if (GENERATE(false, true)) {
    mx::save_checkpoint_async(dir / "saved", 0, {{"w", array}}, options).wait();
  } else {
    mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, options);
  }
  for (const std::string& entry : dir.entries("saved/w")) {
    if (entry != "zarr.json") CHECK(fs::file_size(dir / "saved/w" / entry) <= 100 + sizeof(std::uint32_t));
  }
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / "saved"), "w")) == values);
}

SUITE_CASE("every replica copies and writes only its share") {
  const auto mesh = line(count(4));
  const folder dir(mesh);
  const auto array = mx::shard<whole_matrix>(mesh, matrix(iota<float>(mx::index_t{24} * 5), 24, 5));
  const auto mode = GENERATE(mx::replica_mode::parallel, mx::replica_mode::single);
  mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, {.replicas = {.mode = mode, .min_slice_bytes = 0}});
  for (const int id : local_ids(mesh)) {
    const int expected = mode == mx::replica_mode::parallel ? 480 / mesh.size() : id == 0 ? 480 : 0;
    CHECK(mesh.traffic_of(id).bytes_to_host == static_cast<std::uint64_t>(expected));
  }
}

SUITE_CASE("small arrays are spread over the replicas") {
  const auto mesh = line(count(4));
  const folder dir(mesh);
  const auto array = mx::shard<whole_matrix>(mesh, matrix(iota<float>(6), 2, 3));
  mx::checkpoint_items items;
  for (int i = 0; i < 3 * mesh.size(); ++i) items.emplace_back(std::to_string(i), array);
  mx::save_checkpoint(dir / "saved", 0, items);
  for (const int id : local_ids(mesh)) CHECK(mesh.traffic_of(id).bytes_to_host == 3 * sizeof(float) * 6);
  CHECK(dir.entries("saved/0") == names{"c.0.0", "zarr.json"});
}

SUITE_CASE("empty and rank-0 arrays round-trip") {
  const auto mesh = line(count(3));
  const folder dir(mesh);
  const double value = -2.5;
  const auto scalar = mx::shard<mx::spec<>>(mesh, mx::view<const double, 0>(&value));
  const auto no_rows = mx::empty<float, by_rows>(mesh, {0, 4});
  const auto no_columns = mx::empty<float, by_rows>(mesh, {4, 0});
  mx::save_checkpoint(dir / "saved", 0, {{"scalar", scalar}, {"no_rows", no_rows}, {"no_columns", no_columns}},
                      in_crumbs(GENERATE(0, 1)));
  const mx::checkpoint saved(dir / "saved");
  CHECK(values_of(mx::restore<double, mx::spec<>>(mesh, saved, "scalar")) == std::vector{value});
  const auto a = mx::restore<float, whole_matrix>(mesh, saved, "no_rows");
  const auto b = mx::restore<float, by_rows>(mesh, saved, "no_columns");
  CHECK(std::array{a.extent(0), a.extent(1), b.extent(0), b.extent(1)} == std::array<mx::index_t, 4>{0, 4, 4, 0});
}

SUITE_CASE("a ragged array keeps its lengths, or is dealt anew") {
  using ragged_rows = mx::spec<mx::ragged<x>, mx::none>;
  const auto mesh = line(count(4));
  const folder dir(mesh);
  std::vector<mx::index_t> lengths{17, 0, 1, 5};
  lengths.resize(mesh.size());
  const mx::index_t rows = std::reduce(lengths.begin(), lengths.end());
  const auto values = iota<float>(rows * 3);
  const auto array = mx::shard<ragged_rows>(mesh, matrix(values, rows, 3), lengths);
  if (GENERATE(false, true)) {
    mx::save_checkpoint_async(dir / "saved", 0, {{"r", array}}, in_crumbs()).wait();
  } else {
    mx::save_checkpoint(dir / "saved", 0, {{"r", array}});
  }
  const mx::checkpoint saved(dir / "saved");
  const auto same = mx::restore<float, ragged_rows>(mesh, saved, "r");
  CHECK(values_of(same) == values);
  for (int id = 0; id < mesh.size(); ++id) CHECK(same.held_by(id, 0).size() == lengths[id]);

  const auto other = line(5);
  const auto even = mx::restore<float, ragged_rows>(other, saved, "r");
  CHECK(values_of(even) == values);
  CHECK(even.held_by(1, 0) == mx::block_interval(rows, 5, 1));
  const auto chosen =
      mx::restore<float, ragged_rows>(other, saved, "r", std::vector<mx::index_t>{0, 2, 0, rows - 2, 0});
  CHECK(values_of(chosen) == values);
  CHECK(chosen.held_by(3, 0) == mx::interval{2, rows});
}

SUITE_CASE("an asynchronous save holds the values of its call, and publishes without a wait") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const mx::checkpoint_series run(dir / "run");
  const auto before = iota<float>(mx::index_t{300} * 200);
  mx::pending_save pending;
  {
    auto array = mx::shard<by_rows>(mesh, matrix(before, 300, 200));
    pending = run.save_async(1, {{"w", array}}, {.chunk_bytes = 4096});
    mx::shard(matrix(std::vector<float>(before.size(), -1), 300, 200), mx::into(array));
  }
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(3);
  while (run.steps().empty() && std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  CHECK(run.steps() == std::vector<mx::index_t>{1});
  pending.wait();
  CHECK(pending.ready());
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(run.path_of(1)), "w")) == before);
}

}  // namespace round_trip

// Each folder of fixtures was written by its format's first code. None may be rewritten: a new format gets a new one.

#include <complex>

#include <meshax/embedding.hpp>

#include "checkpoint/folder.hpp"

namespace format {

using namespace test;
namespace detail = mx::detail;

struct user_table {
  mx::embedding_table<std::int64_t, float, platform, mx::adagrad> table;
  mx::ring<std::int64_t, float, platform> ring;
};

mx::per_device<user_table> make_tables(const line_mesh& mesh, const mx::table_options& options = {}) {
  return {mesh, [&](auto& device) {
            return user_table{mx::make_embedding_table<std::int64_t, float>(device, 2, mx::adagrad{}, options),
                              mx::make_ring<std::int64_t, float, x>(device, 2)};
          }};
}

TEST_CASE("the version 1 fixture opens whole") {
  const mx::checkpoint saved(fs::path(MESHAX_TESTS_DIR "/checkpoint/fixtures/v1") / GENERATE("plain", "zstd"));
  const auto mesh = line(2);
  CHECK(saved.step() == 1234);
  CHECK(saved.metadata() == detail::text_map{{"note", "caf\xc3\xa9 \"v1\"\n\x01"}, {"rate", "0.125"}});
  CHECK(saved.names() ==
        names{"dense.w", "empty", "group/ragged", "scalar", "users.keys", "users.rows", "users.state"});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, saved, "dense.w")) == iota<float>(35));
  CHECK(mx::restore<float, by_rows>(mesh, saved, "empty").extent(1) == 3);
  CHECK(values_of(mx::restore<std::complex<double>, mx::spec<>>(mesh, saved, "scalar"))[0] == std::complex(1.5, -2.0));
  const auto ragged = mx::restore<std::int16_t, mx::spec<mx::ragged<x>>>(mesh, saved, "group/ragged");
  CHECK(values_of(ragged) == iota<std::int16_t>(7, -3));
  CHECK(ragged.held_by(1, 0) == mx::interval{1, 7});

  auto users = make_tables(line(3));
  mx::restore(saved, {{"users", users, &user_table::table, &user_table::ring}});
  for (int id = 0; id < 3; ++id) {
    std::array<std::int64_t, 1> key{};
    std::array<float, 4> record{};
    REQUIRE(users[id].table.size() == 1);
    users[id].table.export_entries(0, mx::into(key), mx::into(mx::view<float, 2>(&record[0], 1, 2)),
                                   mx::into(mx::view<float, 2>(&record[2], 1, 2)));
    CHECK(key[0] == (id == 2 ? -1 : id));
    const auto k = static_cast<float>(key[0]);
    CHECK(record == std::array{k, k + 0.5F, k + 2, k + 3});
    CHECK(users[id].table.steps() == 9);
  }
}

TEST_CASE("the version 2 fixture opens whole") {
  const fs::path path(MESHAX_TESTS_DIR "/checkpoint/fixtures/v2");
  const mx::checkpoint saved(path);
  const auto mesh = line(2);
  CHECK(saved.step() == 56);
  CHECK(saved.metadata() == detail::text_map{{"note", "v2"}});
  CHECK(saved.names() == names{"dense.w", "group/ragged", "users.keys", "users.last_use", "users.rows", "users.state"});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, saved, "dense.w")) == iota<float>(24));
  const auto ragged = mx::restore<std::int16_t, mx::spec<mx::ragged<x>>>(mesh, saved, "group/ragged");
  CHECK(values_of(ragged) == iota<std::int16_t>(7, -3));
  CHECK(ragged.held_by(1, 0) == mx::interval{1, 7});

  // Each table has room for three keys, and used its middle one first, and then its highest.
  auto users = make_tables(mesh, {.max_bytes = std::size_t{3} * 64, .when_full = mx::full_policy::evict});
  mx::restore(saved, {{"users", users, &user_table::table, &user_table::ring}});
  for (std::int64_t id = 0; id < 2; ++id) {
    auto& table = users[static_cast<int>(id)].table;
    CHECK(table.steps() == 9);
    REQUIRE(table.size() == 3);
    std::array<std::int64_t, 1> key{};
    std::array<float, 4> record{};
    const mx::view<float, 2> row(&record[0], 1, 2);
    for (int entry = 0; entry < 3; ++entry) {
      table.export_entries(entry, mx::into(key), mx::into(row), mx::into(mx::view<float, 2>(&record[2], 1, 2)));
      const auto k = static_cast<float>(key[0]);
      CHECK(record == std::array{k, k + 0.5F, k + 2, k + 3});
    }
    for (const std::array<bool, 3>& kept : {std::array{true, false, true}, std::array{true, false, false}}) {
      key[0] = kept[2] ? 100 : 102;
      table.find_or_insert(key, mx::into(row));
      std::array<bool, 3> found{};
      table.contains(std::array{id, id + 2, id + 4}, mx::into(found));
      CHECK(found == kept);
    }
  }

  const folder dir(mesh);
  fs::copy(path, dir / "copy", fs::copy_options::recursive);
  write_file(dir / "copy/dense.w/c.0.0", read_file(path / "dense.w/c.1.0"));
  CHECK_ERROR((mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / "copy"), "dense.w")), "another place");
}

auto make_layers(const line_mesh& mesh) {
  return mx::per_device(mesh, [](auto& device) {
    return mx::make_embedding_collection<std::int64_t, float, x>(
        device,
        {{.name = "day of week", .width = 2, .rows = 3, .placement = mx::table_placement::sharded},
         {.name = "user", .width = 1}},
        {{.table = "day of week"}, {.table = "user"}}, mx::rowwise_adagrad{.initial_accumulator = 4});
  });
}

TEST_CASE("the version 2 fixture of a collection opens whole") {
  const mx::checkpoint saved(MESHAX_TESTS_DIR "/checkpoint/fixtures/v2-collection");
  const auto mesh = line(3);
  auto layers = make_layers(mesh);
  mx::restore(saved, {{"layer", layers}});
  for (const auto& table : layers[0].tables()) CHECK(table.steps() == 7);
  std::vector<std::vector<float>> rows(3);
  mx::shard_map<>(mesh, [&](auto& device) {
    const auto batch = layers[device].route(std::vector<std::int64_t>{0, 1, 2, 9, -5, 4}, iota<std::int64_t>(7));
    rows[device.id()] = mx::to_host(device, layers[device].evaluate(batch)).to_vector();
  })();
  CHECK(rows[2] == std::vector<float>{1, 2, 6, 3, 4, 5, 5, 6, 0});
  CHECK(values_of(mx::restore<float, by_rows>(mesh, saved, "layer.day-20of-20week.state")) == std::vector<float>(3, 4));
  const detail::text_map settings{
      {"collection", "layer"}, {"optimizer", "rowwise_adagrad"}, {"rows", "3"}, {"steps", "7"}};
  CHECK(detail::access::state(saved).contents()->tables.at("layer.day-20of-20week") == settings);
}

/// For python_tools.py: restores every array, whatever its type, with rows over one axis of a mesh, and saves it.
TEST_CASE("copy", "[.copy]") {
  const detail::stored_folder from(setting("COPY_FROM", ""));
  const auto mesh = grid(3, 2);
  const detail::mesh_state& on = detail::access::state(mesh);
  detail::save_list list;
  for (const std::string& name : from.names()) {
    const detail::stored_array array = from.describe(name);
    const detail::sharding cut =
        array.shape.rank == 0
            ? detail::sharding_on<mx::spec<>>(mesh)
            : detail::sharding{on.shape, array.shape.rank, {{1, {0}}}, {name.ends_with("ragged")}, {1, {1}}};
    list.arrays.push_back({name, array.type, detail::restore_new(from, name, array.type, {on, cut}, {})});
  }
  const mx::save_options options{.replicas = {.min_slice_bytes = 0},
                                 .zstd_level = std::stoi(setting("COPY_ZSTD", "0"))};
  detail::save_task(on.devices, list, detail::lone_target(setting("COPY_TO", ""), 0), options).run();
}

}  // namespace format

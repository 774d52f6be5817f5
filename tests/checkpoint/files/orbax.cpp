// What needs no Python of the way to and from Orbax, and a program that python_orbax.py runs.

#include <map>
#include <tuple>

#include <meshax/checkpoint/host_read.hpp>
#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"
#include "support/trees.hpp"

namespace orbax {

using namespace test;
namespace detail = mx::detail;

/// The leaves that _METADATA lists, in its order, with indices in brackets.
names paths_of(const detail::leaf_keys& arrays) {
  names paths;
  const auto document = nlohmann::ordered_json::parse(detail::orbax_metadata_text(arrays));
  for (const auto& leaf : document["tree_metadata"]) {
    std::string& path = paths.emplace_back();
    for (const auto& key : leaf["key_metadata"]) {
      const bool index = key["key_type"] == 1;
      path += detail::concat(index ? "[" : "<", key["key"].get<std::string>(), index ? "]" : ">");
    }
    if (leaf["value_metadata"]["skip_deserialize"] == true) path += " none";
  }
  return paths;
}

TEST_CASE("_METADATA tells lists from dictionaries") {
  CHECK(paths_of({{"a.0.w", {}}, {"a.1", {}}, {"gap.0", {}}, {"gap.2", {}}, {"mixed.0", {}}, {"mixed.x", {}}}) ==
        names{"<a>[0]<w>", "<a>[1]", "<gap><0>", "<gap><2>", "<mixed><0>", "<mixed><x>"});
  CHECK(paths_of({{"a", {}}, {"a.0", {}}, {"b..c", {}}, {"c.00", {}}}) == names{"<a>", "<a.0>", "<b..c>", "<c><00>"});
  // A tree knows better than its names.
  CHECK(paths_of({{"t.map.0", {{"map"}, {"0"}}}, {"t.x.y", {{"x.y"}}}, {"u.1", {{"1", true}}}}) ==
        names{"<t><map><0>", "<t><x.y>", "<u>[0] none", "<u>[1]"});
  detail::leaf_keys many;
  for (int i = 0; i < 12; ++i) many[std::to_string(i)];
  CHECK(paths_of(many)[2] == "[2]");
}

TEST_CASE("Orbax's keys with dots come back whole") {
  const auto mesh = line(1);
  const folder dir(mesh);
  using lists = std::map<std::string, std::vector<std::vector<int>>>;
  const auto state = mx::shard<mx::spec<x>>(mesh, lists{{"h", {{1}}}, {"h.1", {{2}, {3}}}});
  mx::save_checkpoint(dir / "saved", 0, {{"state", state}});
  auto metadata = detail::json::parse(read_file(dir / "saved/_METADATA"));
  metadata.erase("custom_metadata");
  write_file(dir / "saved/_METADATA", metadata.dump());
  fs::remove(dir / "saved/zarr.json");
  const auto back = mx::restore<decltype(state)>(mesh, mx::checkpoint(dir / "saved"), "state");
  CHECK(back.at("h").size() == 1);
  CHECK(values_of(back.at("h.1").at(1)) == std::vector{3});
}

TEST_CASE("a series tells Orbax's steps from other folders") {
  const auto mesh = line(1);
  const folder dir(mesh);
  const auto array = mx::shard<by_rows>(mesh, matrix(iota<float>(1), 1, 1));
  const std::string tree = R"({"tree_metadata": {}})";
  const mx::checkpoint_series run(dir.path());
  for (const char* name : {"resnet_50/_METADATA", "7/notes", "9.orbax-checkpoint-tmp/default/_METADATA"}) {
    write_file(dir / name, tree);
  }
  CHECK(!run.latest());

  SECTION("one of Orbax's") {
    write_file(dir / "002/default/_METADATA", tree);
    write_file(dir / "11/default.orbax-checkpoint-tmp/_METADATA", tree);
    write_file(dir / "12", "a file");
    fs::create_directory_symlink(dir / "unmounted", dir / "10");
    CHECK(run.steps() == std::vector<mx::index_t>{2, 7, 10});
    CHECK(run.path_of(2) == dir / "002");
    CHECK_ERROR(run.latest(), "no checkpoint at", "/10");
    fs::remove(dir / "10");
    CHECK_ERROR(run.latest(), "/7 is damaged");
    write_file(dir / "2/default/_METADATA", tree);
    CHECK_ERROR(run.steps(), "step 2 twice");
    write_file(dir / "best_3/default/_METADATA", tree);
    CHECK_ERROR(run.steps(), "more than one run", "best_N");
  }
  SECTION("one of ours") {
    run.save(1, {{"w", array}});
    write_file(dir / "5/default/_METADATA", tree);
    run.save(2, {{"w", array}});
    CHECK(run.steps() == std::vector<mx::index_t>{1, 2});
  }
}

struct counting_store final : detail::key_store {
  explicit counting_store(std::shared_ptr<const key_store> store) : inner(std::move(store)) {}
  std::string where(const std::string& key) const override { return inner->where(key); }
  std::optional<detail::stored_value> find(const std::string& key) const override {
    ++finds;
    return inner->find(key);
  }

  std::shared_ptr<const key_store> inner;
  mutable int finds = 0;
};

TEST_CASE("a large compressed chunk is decoded again only by cores that would be idle") {
  const auto mesh = line(1);
  const folder dir(mesh);
  constexpr mx::index_t side = 768;
  const auto values = iota<float>(side * side);
  const auto array = mx::shard<by_rows>(mesh, matrix(values, side, side));
  mx::save_checkpoint(dir / "saved", 0, {{"w", array}}, {.zstd_level = 1, .chunk_bytes = side * side * 2});
  detail::stored_array stored = detail::stored_folder(dir / "saved").describe("w");
  REQUIRE(stored.chunk_shape == detail::make_dims(side / 2, side));
  const auto counter = std::make_shared<counting_store>(stored.store);
  stored.store = counter;
  for (const auto& [cores, decodes] : {std::pair{1, 2}, {3, 2}, {4, 4}, {64, 10}}) {
    std::vector<std::vector<float>> replicas(5, std::vector<float>(values.size()));
    std::vector<detail::host_box> blocks;
    blocks.reserve(replicas.size());
    for (auto& replica : replicas) {
      blocks.push_back({detail::whole(stored.shape), reinterpret_cast<std::byte*>(replica.data()), sizeof(float)});
    }
    const detail::host_read reads(stored, blocks, cores);
    counter->finds = 0;
    for (int i = 0; i < 5; ++i) reads.run(i);
    CHECK(counter->finds == decodes);
    CHECK(std::ranges::count(replicas, values) == 5);
  }
  auto columns = mx::empty<float, mx::spec<mx::none, x>>(line(6), {side, side});
  mx::restore(mx::checkpoint(dir / "saved"), {{"w", columns}});
  CHECK((values_of(columns) == values));
}

struct train_state {
  using counters = std::map<std::string, std::vector<ints<mx::spec<>>>>;
  using moments = std::tuple<ints<mx::spec<>>, std::map<int, mesh_layer>>;
  BOOST_HANA_DEFINE_STRUCT(train_state, (std::vector<mesh_layer>, layers), (counters, counts), (moments, optimizer));
};

/// Makes a tree from one step of Orbax's and overwrites it with the next, and saves each.
TEST_CASE("trees", "[.trees]") {
  const auto mesh = line(3);
  const mx::checkpoint_series run(setting("COPY_FROM", ""));
  auto state = mx::restore<train_state>(mesh, mx::checkpoint(run.path_of(0)), "");
  const mx::checkpoint_series ours(setting("COPY_TO", ""));
  ours.save(0, {{"", state}});
  mx::restore(mx::checkpoint(run.path_of(1)), {{"", state}});
  ours.save(1, {{"", state}});
}

}  // namespace orbax

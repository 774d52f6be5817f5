// What needs no Python of the way to and from Orbax, and the programs that python_orbax.py runs.

#include <cstdlib>

#include <meshax/checkpoint/host_read.hpp>
#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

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

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  REQUIRE(value != nullptr);
  return value;
}

/// The whole array, after a restore that cuts dimension `d` over the first axis of `mesh`, or with -1, none.
std::string restored_bytes(const detail::stored_folder& from, const std::string& name, const grid_mesh& mesh, int d) {
  const detail::stored_array array = from.describe(name);
  const detail::mesh_state& on = detail::access::state(mesh);
  detail::sharding cut{on.shape, array.shape.rank};
  cut.replicated = {2, {0, 1}};
  if (d >= 0 && d < cut.rank) {
    cut.over[d] = {1, {0}};
    cut.replicated = {1, {1}};
  }
  const detail::array_state state = detail::restore_new(from, name, array.type, {on, cut}, {});
  const std::size_t element_bytes = array.type.bytes;
  std::vector<std::string> replicas(on.shape.size(cut.replicated),
                                    std::string(detail::byte_size(array.shape, element_bytes), '?'));
  for (std::size_t id = 0; id < state.locals.size(); ++id) {
    auto* all = reinterpret_cast<std::byte*>(replicas[id % replicas.size()].data());
    detail::host_box{detail::whole(array.shape), all, element_bytes}.copy_from(
        {state.placed().box_of(static_cast<int>(id)), state.locals[id].data, element_bytes});
  }
  REQUIRE(std::ranges::count(replicas, replicas[0]) == std::ssize(replicas));
  return replicas[0];
}

/// Restores every array on several meshes, and writes what it finds, or the errors.
TEST_CASE("dump", "[.dump]") {
  const fs::path to = setting("DUMP_TO");
  detail::json found{{"arrays", detail::json::object()}, {"errors", detail::json::object()}};
  try {
    std::optional<mx::checkpoint> saved;
    if (setting("DUMP_AS") == "series") {
      const mx::checkpoint_series run(setting("DUMP_FROM"), {.keep = 1});
      const auto mesh = line(2);
      const auto array = mx::shard<by_rows>(mesh, matrix(iota<float>(2), 2, 1));
      found["steps"] = run.steps();
      CHECK_ERROR(run.save(1000, {{"w", array}}), "cannot save step 1000", "is Orbax's");
      CHECK_ERROR(run.roll_back(mesh, 0), "cannot roll back", "is Orbax's");
      saved = run.latest(mesh);
    } else {
      saved.emplace(setting("DUMP_FROM"));
    }
    if (!saved) throw mx::error("no step");
    found["step"] = saved->step().value_or(-1);
    const detail::stored_folder& from = detail::access::state(*saved);
    const std::vector meshes{grid(1, 1), grid(3, 2), grid(4, 1), grid(1, 3)};
    for (const std::string& name : saved->names()) {
      try {
        const std::string bytes = restored_bytes(from, name, meshes[0], 0);
        for (const int m : {1, 2, 3}) REQUIRE((restored_bytes(from, name, meshes[m], m < 3 ? m - 1 : -1) == bytes));
        const std::string file = std::to_string(found["arrays"].size());
        write_file(to / file, bytes);
        found["arrays"][name] = {{"file", file}, {"type", saved->data_type(name)}, {"shape", saved->extents(name)}};
      } catch (const mx::error& cause) {
        found["errors"][name] = cause.what();
      }
    }
  } catch (const mx::error& cause) {
    found["errors"][""] = cause.what();
  }
  write_file(to / "found.json", found.dump(-1, ' ', false, detail::json::error_handler_t::replace));
}

}  // namespace orbax

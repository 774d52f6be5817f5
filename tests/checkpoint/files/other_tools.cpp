// meshax's side of other_tools.py.

#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

namespace other_tools {

using namespace test;
namespace detail = mx::detail;

/// On a mesh of this shape, with the first dimension over its rows and the last over its columns.
detail::array_state restore_on(const grid_mesh& mesh, const detail::stored_folder& from, const std::string& name,
                               const detail::data_type& type) {
  const detail::mesh_state& on = detail::access::state(mesh);
  const int rank = from.describe(name).shape.rank;
  detail::sharding cut = detail::sharding_on<mx::spec<>>(mesh);
  if (rank == 1) cut = detail::sharding_on<mx::spec<x>>(mesh);
  if (rank > 1) {
    cut = detail::sharding_on<mx::spec<x, y>>(mesh);
    std::swap(cut.over[1], cut.over[rank - 1]);
    cut.rank = rank;
  }
  return detail::restore_new(from, name, type, {on, cut}, {}, {.convert_floats = true});
}

/// The same bytes on several meshes, and in the pieces that a GPU takes of a large chunk.
std::string bytes_of(const std::vector<grid_mesh>& meshes, const detail::stored_folder& from, const std::string& name,
                     const detail::data_type& type) {
  const detail::stored_array stored = detail::describe_as(from, name, type, {.convert_floats = true});
  std::vector<std::string> results(meshes.size() + 1, std::string(detail::byte_size(stored.shape, type.bytes), '?'));
  const auto result = [&](std::size_t i) {
    return detail::host_box{detail::whole(stored.shape), reinterpret_cast<std::byte*>(results[i].data()), type.bytes};
  };
  for (std::size_t m = 0; m < meshes.size(); ++m) {
    const detail::array_state array = restore_on(meshes[m], from, name, type);
    for (int id = 0; id < meshes[m].size(); ++id) {
      result(m).copy_from({array.placed().box_of(id), array.locals[id].data, type.bytes});
    }
  }
  const auto take = [&](const detail::host_box& piece) { result(meshes.size()).copy_from(piece); };
  detail::array_reader(stored, take).read({detail::whole(stored.shape), nullptr, type.bytes});
  CAPTURE(name);
  CHECK(std::ranges::count(results, results[0]) == std::ssize(results));
  return results[0];
}

/// Writes each array's bytes, and a list with its type and shape, or else its error.
TEST_CASE("dump", "[.dump]") {
  const fs::path to = setting("DUMP_TO", "");
  const std::vector meshes{grid(1, 1), grid(3, 2), grid(1, 4)};
  const detail::stored_folder from(setting("DUMP_FROM", ""));
  const auto wanted = std::ranges::find(detail::data_types, setting("DUMP_AS", ""), &detail::data_type::name);
  detail::json list = detail::json::object();
  for (const std::string& name : from.names()) {
    try {
      const detail::stored_array stored = from.describe(name);
      const detail::data_type type = wanted != detail::data_types.end() ? *wanted : stored.type;
      const std::string file = std::to_string(list.size());
      write_file(to / file, bytes_of(meshes, from, name, type));
      list[name] = {{"file", file}, {"dtype", type.name}, {"shape", detail::json_of(stored.shape)}};
    } catch (const mx::error& cause) {
      list[name] = cause.what();
    }
  }
  write_file(to / "list.json", list.dump());
}

/// Saves some arrays again as a safetensors file, as shards, and for xarray.
TEST_CASE("export", "[.export]") {
  const fs::path to = setting("DUMP_TO", "");
  const auto mesh = grid(3, 2);
  const mx::checkpoint from(setting("DUMP_FROM", ""));
  const auto flags = mx::restore<bool, by_rows>(mesh, from, "bool");
  const auto floats = mx::restore<float, mx::spec<x, y>>(mesh, from, "float32");
  const auto empty = mx::restore<float, by_rows>(mesh, from, "empty");
  const auto wide = mx::restore<float, mx::spec<x, mx::none, y>>(mesh, from, "wide");
  const auto scalar = mx::restore<float, mx::spec<>>(mesh, from, "scalar");
  const auto brief = mx::restore<mx::bfloat16, by_rows>(mesh, from, "bfloat16");
  mx::checkpoint_items items{
      {"bool", flags}, {"float32", floats}, {"empty", empty}, {"wide", wide}, {"scalar", scalar}};
  mx::save_checkpoint(to / "named", 0, items, {.dimension_names = {{"float32", {"time", "caf\xc3\xa9 \"x\""}}}});
  items.emplace_back("bfloat16", brief);
  mx::save_safetensors(to / "one.safetensors", items, {from.metadata()});
  mx::save_safetensors(to / "shards", items, {.shard_bytes = 500});
}

TEST_CASE("dimension names that xarray would refuse are not saved") {
  const auto mesh = line(1);
  const folder dir(mesh);
  const auto a = mx::empty<float, by_rows>(mesh, {2, 3});
  const auto save = [&](const std::map<std::string, names>& given) {
    mx::save_checkpoint(dir / "saved", 0, {{"a", a}, {"b", a}, {"inner/c", a}}, {.dimension_names = given});
  };
  CHECK_ERROR(save({{"c", {"i", "j"}}}), "\"c\", which is not among");
  CHECK_ERROR(save({{"a", {"i"}}}), "1 names for \"a\"");
  CHECK_ERROR(save({{"a", {"i", ""}}}), "empty name");
  CHECK_ERROR(save({{"a", {"i", "\xff"}}}), "UTF-8");
  CHECK_ERROR(save({{"a", {"i", "j"}}, {"b", {"j", "k"}}}), "\"j\" the extent 3 in \"a\" and 2 in \"b\"");
  save({{"a", {"i", "j"}}, {"inner/c", {"j", "i"}}});
  CHECK(detail::json::parse(read_file(dir / "saved/b/zarr.json"))["dimension_names"].dump() ==
        R"(["b_dim_0","b_dim_1"])");
}

}  // namespace other_tools

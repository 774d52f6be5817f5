// What meshax saves for other_tools.py.

#include <meshax/checkpoint/json.hpp>

#include "checkpoint/folder.hpp"

namespace other_tools {

using namespace test;
namespace detail = mx::detail;

/// Saves some arrays again as a safetensors file, as shards, and for xarray.
TEST_CASE("export", "[.export]") {
  const fs::path to = setting("COPY_TO", "");
  const auto mesh = grid(3, 2);
  const mx::checkpoint from(setting("COPY_FROM", ""));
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

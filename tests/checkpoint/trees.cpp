#include "support/trees.hpp"

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "folder.hpp"

namespace test::checkpoint_trees {

using vector_array = ints<mx::spec<x>>;

SUITE_CASE("a tree's paths name its arrays, and a restore can make the tree") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  using lists = std::map<int, std::vector<std::vector<int>>>;
  const std::tuple host{host_layers(2), std::map<std::string, std::vector<int>>{{"a.b", {1, 2}}, {"c", {3}}},
                        lists{{-4, {{5, 6}}}}};
  const auto state = mx::shard<std::tuple<layer_specs, mx::spec<x>, mx::spec<x>>>(mesh, host);
  mx::save_checkpoint(dir / "saved", 0, {{"state", state}, {"head", std::get<0>(state)[1]}});

  const mx::checkpoint saved(dir / "saved");
  CHECK(saved.names() == names{"head.b", "head.w", "state.0.0.b", "state.0.0.w", "state.0.1.b", "state.0.1.w",
                               "state.1.a.b", "state.1.c", "state.2.-4.0"});
  // To Orbax, an index is a key of type 1, and a map's key is of type 2 even if it is a number.
  check_mentions(read_file(dir / "saved" / "_METADATA"),
                 R"({"key":"2","key_type":1},{"key":"-4","key_type":2},{"key":"0","key_type":1}])");
  CHECK(same_leaves(mx::to_host(mx::restore<decltype(state)>(mesh, saved, "state")), mx::to_host(state)));
  CHECK(mx::to_host(mx::restore<mesh_layer>(mesh, saved, "head").w) == std::get<0>(host)[1].w);
  CHECK(mx::restore<std::map<std::string, vector_array>>(mesh, saved, "state.1").size() == 2);

  check_mentions(own_message([&] { mx::restore<std::vector<mesh_layer>>(mesh, saved, "stat"); }),
                 "no array under \"stat\"");
  check_mentions(own_message([&] { mx::restore<std::map<int, vector_array>>(mesh, saved, "state.1"); }),
                 "numbers for keys");
}

SUITE_CASE("keys with dots come back whole, at any depth") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  using lists = std::map<std::string, std::vector<std::vector<int>>>;
  auto state = mx::shard<mx::spec<x>>(
      mesh, std::map<std::string, lists>{{"a", {{"b.c", {{1, 2}}}, {"z", {{3}}}, {"z.1", {{4}, {5}}}}},
                                         {"a.b", {{"d", {{6}}}, {"e.f", {}}}},
                                         {"v1.0", {}}});
  const std::string name = GENERATE("", "run.1");
  mx::save_checkpoint(dir / "saved", 0, {{name, state}});
  const mx::checkpoint saved(dir / "saved");
  const auto back = mx::restore<decltype(state)>(mesh, saved, name);
  CHECK(same_leaves(mx::to_host(back), mx::to_host(state)));
  CHECK(back.size() == 3);
  CHECK(back.at("a.b").size() == 2);
  CHECK(values_of(back.at("a").at("z.1").at(1)) == std::vector{5});
  CHECK_NOTHROW(mx::restore(saved, {{name, state}}));  // "a.z.1.0" is no second element of "a.z".
}

SUITE_CASE("a subtree takes nothing from a neighbour whose key starts with its own and a dot") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  using lists = std::map<std::string, std::vector<std::vector<int>>>;
  auto state =
      mx::shard<mx::spec<x>>(mesh, std::map<std::string, lists>{{"a", {{"0", {{1}}}}}, {"a.0", {{"3", {{2}}}}}});
  mx::save_checkpoint(dir / "saved", 0, {{"state", state}});
  const mx::checkpoint saved(dir / "saved");
  CHECK_NOTHROW(mx::restore(saved, {{"state", state}}));
  // The second list is absent, as a None of Python's is.
  using list = std::vector<vector_array>;
  const auto [first, second] = mx::restore<std::tuple<list, list>>(mesh, saved, "state.a");
  CHECK(first.size() == 1);
  CHECK(second.empty());
  check_mentions(own_message([&] { mx::restore<list>(mesh, saved, "state.b"); }), "keys have dots");

  state["a.0"]["4"];
  state["a"]["0.4"];
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "clash", 0, {{"state", state}}); }), "is used twice");
}

SUITE_CASE("an item follows a list that is replaced, and restores all of a saved one or none") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  std::vector<mesh_layer> layers = mx::shard<layer_specs>(mesh, host_layers(1));
  const mx::checkpoint_items state{{"", layers}};
  layers = mx::shard<layer_specs>(mesh, host_layers(3));
  mx::save_checkpoint(dir / "saved", 0, state);
  const mx::checkpoint saved(dir / "saved");
  CHECK(saved.names().back() == "2.w");

  layers[2].b = mx::zeros<int, mx::spec<mx::none>>(mesh, {3});
  mx::restore(saved, state);
  CHECK(same_leaves(mx::to_host(layers), host_layers(3)));

  layers.pop_back();
  layers[1].b = mx::zeros<int, mx::spec<mx::none>>(mesh, {2});
  check_mentions(own_message([&] { mx::restore(saved, state); }), "has \"2\", but the list to restore it into ends");
  CHECK(values_of(layers[1].b) == std::vector{0, 0});
}

SUITE_CASE("empty containers come back, and a gap does not end a list") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  using lists = std::map<std::string, std::vector<std::vector<int>>>;
  const auto state = mx::shard<mx::spec<x>>(
      mesh, std::vector<lists>{{{"caf\xc3\xa9 'a'", {{1, 2}}}, {"b", {}}}, {}, {{"c", {{3, 4}}}}, {}});
  mx::save_checkpoint(dir / "saved", 0, {{"state", state}});
  mx::save_safetensors(dir / "weights", {{"state", state}});
  const auto back = mx::restore<decltype(state)>(mesh, mx::checkpoint(dir / "saved"), "state");
  CHECK(same_leaves(mx::to_host(back), mx::to_host(state)));
  // The format has only the arrays' names.
  CHECK(mx::restore<decltype(state)>(mesh, mx::checkpoint(dir / "weights"), "state").size() == 3);

  const vector_array& one = state[2].at("c")[0];
  mx::save_checkpoint(dir / "gaps", 0, {{"v.0", one}, {"v.2", one}, {"far.4000000000", one}});
  const mx::checkpoint gaps(dir / "gaps");
  check_mentions(own_message([&] { mx::restore<std::vector<vector_array>>(mesh, gaps, "v"); }), "no array \"v.1\"");
  check_mentions(own_message([&] { mx::restore<std::vector<vector_array>>(mesh, gaps, "far"); }), "limit");
  auto first = mx::shard<mx::spec<x>>(mesh, std::vector<std::vector<int>>{{0, 0}});
  check_mentions(own_message([&] { mx::restore(gaps, {{"v", first}}); }), "has \"v.2\"");
}

}  // namespace test::checkpoint_trees

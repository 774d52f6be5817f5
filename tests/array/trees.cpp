#include "support/trees.hpp"

#include <array>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include <boost/hana/adapt_struct.hpp>

namespace test::array_trees {

using cut = mx::spec<x>;
using whole = mx::spec<mx::none>;

struct plain {
  ints<cut> keys;
  ints<whole> total;
};

struct misadapted {
  int first;
  int second;
};

}  // namespace test::array_trees

BOOST_HANA_ADAPT_STRUCT(test::array_trees::plain, keys, total);
BOOST_HANA_ADAPT_STRUCT(test::array_trees::misadapted, second, first);

namespace test::array_trees {

template <class T>
struct with_extra {
  BOOST_HANA_DEFINE_STRUCT(with_extra, (T, value));
  int unlisted = 0;
};

SUITE_CASE("tree_map keeps the structure, and visits in order") {
  const std::tuple tree{1, std::map<std::string, std::pair<int, int>>{{"b", {4, 5}}, {"a", {2, 3}}},
                        std::unordered_map<int, int>{{9, 8}, {-1, 6}, {4, 7}}, dense_layer<int, int>{9, 10}};
  std::vector<int> seen;
  mx::tree_map([&](int leaf) { seen.push_back(leaf); }, tree);
  CHECK(seen == iota<int>(10, 1));

  const auto halves = mx::tree_map([](int leaf) { return leaf / 2.0; }, tree);
  STATIC_REQUIRE(std::is_same_v<std::tuple_element_t<3, decltype(halves)>, const dense_layer<double, double>>);
  CHECK(std::get<1>(halves).at("b") == std::pair{2.0, 2.5});
  auto sums = mx::tree_map([](int a, double b) { return a + b; }, tree, halves);
  mx::tree_map([](double& leaf) { leaf *= 2; }, sums);
  CHECK(std::get<2>(sums).at(4) == 21);
  CHECK(std::get<3>(sums).b == 30);

  // A vector of numbers is one array, unless it stands beside a list.
  const std::vector<std::vector<int>> lists{{1, 2, 3}, {4}};
  const auto scaled_size = [](const std::vector<int>& list, int factor) { return std::ssize(list) * factor; };
  CHECK(mx::tree_map(scaled_size, lists, std::vector{10, 7}) == std::vector<std::ptrdiff_t>{30, 7});
}

SUITE_CASE("tree_map says where trees differ, before it calls anything", "[one-process]") {
  using tree = std::map<std::string, std::vector<std::pair<int, int>>>;
  int calls = 0;
  const auto zip = [&](const tree& a, const tree& b) { mx::tree_map([&](int, int) { ++calls; }, a, b); };
  const tree one{{"a", {{1, 2}}}, {"b", {{3, 4}, {5, 6}}}};
  CHECK_ERROR(zip(one, {{"a", {{1, 2}}}, {"b", {{3, 4}}}}), "tree_map: the trees differ at b", "2 elements", "other 1");
  CHECK_ERROR(zip(one, {{"a", {{1, 2}}}, {"c", {}}}), "only the first has b");
  CHECK_ERROR(zip({{"a", {{1, 2}}}}, one), "the first lacks b");
  CHECK(calls == 0);
}

SUITE_CASE("a struct is rebuilt only where nothing is lost or swapped", "[one-process]") {
  const auto same = [](int leaf) { return leaf; };
  CHECK_ERROR(mx::tree_map(same, misadapted{1, 2}), "misadapted", "order of their declaration");
  auto part = mx::tree_map(same, with_extra<int>{1, 2});
  STATIC_REQUIRE(!std::is_same_v<decltype(part), with_extra<int>>);
  CHECK(mx::member<"value">(part) == 1);

  // Parameters that had one type part again.
  const network<int, int> alike{{{1, 2}}, 3};
  const auto second = [](const auto& /*a*/, const auto& b) { return b; };
  const auto layer = mx::tree_map(second, alike.layers[0], dense_layer<char, double>{'c', 0.5});
  STATIC_REQUIRE(std::is_same_v<decltype(layer), const dense_layer<char, double>>);
  CHECK(layer.w == 'c');
}

SUITE_CASE("a model of run-time depth takes its parameters and returns their like") {
  const auto mesh = line(count(3));
  const int n = mesh.size();
  for (const int depth : {0, 1, 4}) {
    network<mx::host_array<int, 2>, mx::host_array<int, 1>> host{host_layers(depth), mx::host_array<int, 1>(2)};
    host.scale(1) = 5;
    const auto params = mx::shard<network<mx::spec<x, mx::none>, whole>>(mesh, host);
    STATIC_REQUIRE(std::is_same_v<decltype(params.layers), std::vector<mesh_layer>>);
    CHECK(same_leaves(mx::to_host(params), host));

    const auto grads = mx::shard_map<decltype(params)>([](auto& device, const auto& p) {
      using w_block = mx::block_of<int, mx::spec<x, mx::none>, line_mesh>;
      using b_block = mx::block_of<int, whole, line_mesh>;
      static_assert(std::is_same_v<decltype(p.layers[0].w), mx::block_of<const int, mx::spec<x, mx::none>, line_mesh>>);
      network<w_block, b_block> out{{}, mx::psum<x>(device, p.scale)};
      for (const auto& layer : p.layers) out.layers.push_back({mx::copy(layer.w), mx::psum<x>(device, layer.b)});
      return out;
    })(params);
    STATIC_REQUIRE(std::is_same_v<decltype(grads), decltype(params)>);
    REQUIRE(std::ssize(grads.layers) == depth);
    CHECK(values_of(grads.scale) == std::vector{0, 5 * n});
    for (int k = 0; k < depth; ++k) {
      CHECK(mx::to_host(grads.layers[k].w) == host.layers[k].w);
      CHECK(values_of(grads.layers[k].b) == std::vector(k + 1, k * n));
    }
  }
}

SUITE_CASE("one spec stands for a subtree, whatever its ranks") {
  const auto mesh = line(count(2));
  const std::vector<host_layer> host = host_layers(3);
  const auto copies = mx::shard<mx::spec<>>(mesh, std::tuple{host, std::string("name"), 7});
  STATIC_REQUIRE(std::is_same_v<decltype(std::get<0>(copies)[0].w), ints<mx::spec<mx::none, mx::none>>>);
  CHECK(std::get<1>(copies) == "name");
  const auto views = mx::unreplicate(copies);
  CHECK(std::get<0>(views)[2].w.extent(1) == 3);
  CHECK(std::get<0>(views)[2].b.data_handle() == mx::unreplicate(std::get<0>(copies)[2].b).data_handle());

  const auto by_rows = mx::reshard<cut>(std::get<0>(copies));
  STATIC_REQUIRE(std::is_same_v<decltype(by_rows[0].b), ints<cut>>);
  const auto [layers, number] = mx::shard_map<cut, whole>([](auto& device, auto mine, const auto& all) {
    return std::pair{mine, mx::assume_replicated<x>(device, mx::to_device(device, std::vector{std::get<2>(all)}))};
  })(by_rows, copies);
  CHECK(same_leaves(mx::to_host(layers), host));
  CHECK(values_of(number) == std::vector{7});

  auto target = mx::reshard<layer_specs>(mesh, layers);
  auto back = host_layers(3);
  mx::tree_map([](auto& leaf) { std::fill(leaf.begin(), leaf.end(), -1); }, back);
  mx::shard(back, mx::into(target));
  CHECK(values_of(target[1].b) == std::vector{-1, -1});
  mx::reshard(by_rows, mx::into(target));
  mx::to_host(target, mx::into(back));
  CHECK(same_leaves(back, host));
  back.pop_back();
  CHECK_ERROR(mx::to_host(target, mx::into(back)), "to_host: the trees differ", "3 elements");
}

SUITE_CASE("a plain struct's members are blocks in a body, and it comes back as itself") {
  const auto mesh = line(count(2));
  const int n = mesh.size();
  const std::map<std::string, plain> given =
      mx::shard<plain>(mesh, std::map<std::string, std::tuple<std::vector<int>, std::array<int, 1>>>{
                                 {"a", {iota<int>(mx::index_t{2} * n), {3}}}});
  const auto same = mx::shard_map<std::tuple<cut, whole>>([](auto& /*device*/, auto all) { return all; })(given);
  STATIC_REQUIRE(std::is_same_v<decltype(same), decltype(given)>);
  CHECK(values_of(same.at("a").keys) == iota<int>(mx::index_t{2} * n));

  const plain summed = mx::shard_map<plain>([](auto& device, const auto& one) {
    const auto& [keys, total] = one;
    static_assert(std::is_same_v<decltype(&keys), decltype(&mx::member<"keys">(one))>);
    return std::tuple{keys, mx::psum<x>(device, total)};
  })(given.at("a"));
  const auto fetched = mx::to_host(summed);
  CHECK(mx::member<"total">(fetched)(0) == 3 * n);
}

SUITE_CASE("a body writes into a tree, and is held to each array's replication") {
  const auto mesh = line(count(2));
  const auto from = mx::shard<whole>(mesh, iota<int>(2, 1));
  auto to = mx::shard<mx::spec<>>(mesh, std::vector<std::vector<int>>(3, {0, 0}));
  const auto fill = mx::shard_map([](auto& device, auto source, auto outs, int odd) {
    for (auto& out : outs) mx::copy(source, mx::into(out));
    // Nothing in the types shows that the devices now differ.
    if (device.id() == odd) std::swap(outs[1], outs[2]);
    mx::copy(source.rows(0, 1), mx::into(outs[1].rows(1, 2)));
  });
  fill(from, mx::into(to), -1);
  CHECK(mx::to_host(to)[1].to_vector() == std::vector{1, 1});
  CHECK(mx::to_host(to)[2].to_vector() == std::vector{1, 2});
  if (mesh.size() > 1)
    CHECK_ERROR((fill(from, mx::into(to), 1), mx::to_host(to)), "into() as argument 1 is not replicated");
}

SUITE_CASE("bodies that return different trees, and trees without arrays, are errors") {
  const auto mesh = line(2);
  const auto lists = mx::shard_map<cut>(mesh, [](auto& device, int extra, int key) {
    std::map<int, std::vector<decltype(mx::zeros<int>(device, 1))>> made;
    for (int i = 0; i < 2 + extra * device.id(); ++i) made[key * device.id()].push_back(mx::zeros<int>(device, 1));
    return made;
  });
  CHECK_ERROR(lists(1, 0), "the bodies return trees that differ", "has 2", "has 3");
  CHECK_ERROR(lists(0, 1), "the bodies return trees that differ");
  const auto made = lists(0, 0);
  CHECK(values_of(made.at(0)[1]) == std::vector{0, 0});

  const auto ignore = mx::shard_map([](auto& /*device*/, const auto&... /*trees*/) {});
  const std::vector<ints<cut>> none;
  CHECK_ERROR(ignore(none), "hold no array, so name the mesh");
  CHECK_NOTHROW(ignore(none, made));
}

}  // namespace test::array_trees

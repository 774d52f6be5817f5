#include "support/trees.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace test::collective_trees {

using mx::index_t;
using line_device = mx::device<line_mesh>;
using lists = std::vector<std::vector<int>>;

/// List k has `lengths[k]` numbers, which count from `first + step * k`.
lists counting(const std::vector<index_t>& lengths, int first, int step = 10) {
  lists all;
  for (const index_t length : lengths) all.push_back(iota<int>(length, first + step * static_cast<int>(all.size())));
  return all;
}

/// What `counting(lengths, id)` adds up to on n devices.
lists summed(const std::vector<index_t>& lengths, int n) {
  lists all = counting(lengths, 0);
  for (std::vector<int>& list : all) {
    for (int& value : list) value = value * n + n * (n - 1) / 2;
  }
  return all;
}

template <class Tree>
auto vectors_of(const Tree& on_host) {
  return mx::tree_map([](const auto& array) { return array.to_vector(); }, on_host);
}

index_t occurrences(const std::string& text, const std::string& part) {
  index_t found = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

SUITE_CASE("a psum of 100 small blocks is one exchange") {
  const auto mesh = line(count(3));
  std::vector<index_t> lengths(100);
  for (int k = 0; k < 100; ++k) lengths[k] = k % 7;
  using blocks = decltype(mx::to_device(std::declval<line_device&>(), lists{}));
  using sums = decltype(mx::psum<x>(std::declval<line_device&>(), blocks{}));
  const auto spans_of = [&](const std::function<sums(line_device&, const blocks&)>& sum, std::size_t leaves) {
    const std::vector<index_t> some(lengths.end() - static_cast<index_t>(leaves), lengths.end());
    const mx::trace recording(mesh);
    const auto totals = mx::shard_map<mx::spec<>>(
        mesh, [&](line_device& device) { return sum(device, mx::to_device(device, counting(some, device.id()))); })();
    const std::string timeline = recording.json();
    CHECK(vectors_of(mx::to_host(totals)) == summed(some, mesh.size()));
    if (!under_mpi()) CHECK(occurrences(timeline, "hash replicas") == 0);
    return occurrences(timeline, "\"psum");
  };
  const auto together = [](line_device& device, const blocks& tree) { return mx::psum<x>(device, tree); };
  const auto one_by_one = [](line_device& device, const blocks& tree) {
    return mx::tree_map([&](const auto& leaf) { return mx::psum<x>(device, leaf); }, tree);
  };
  const index_t for_one_block = spans_of(one_by_one, 1);
  CHECK(spans_of(together, 100) == for_one_block);
  if (mesh.size() > 1) {
    CHECK(for_one_block > 0);
    CHECK(spans_of(one_by_one, 2) > for_one_block);
  }
}

SUITE_CASE("reductions of a mixed tree keep each leaf's type, shape and other axes") {
  const auto mesh = grid(2, 2);
  const std::vector<float> floats = iota<float>(8);
  const auto tree = mx::shard<std::tuple<dense_layer<mx::spec<x, y>, mx::spec<x>>, mx::spec<x>>>(
      mesh, std::pair{dense_layer<mx::view<const float, 2>, std::array<bool, 6>>{
                          matrix(floats, 4, 2), {true, false, true, true, false, false}},
                      std::vector<float>{1, 7}});
  using specs = std::tuple<dense_layer<mx::spec<mx::none, y>, mx::spec<mx::none>>, mx::spec<mx::none>>;
  const auto [sums,
              turned] = mx::to_host(mx::shard_map<specs, mx::spec<y, mx::none>>([](auto& device, const auto& mine) {
    const auto sum = mx::psum<x>(device, mine);
    static_assert(std::is_same_v<std::remove_const_t<decltype(sum.first.b)>, mx::block<int, 1, mx::axes<>, platform>>);
    static_assert(std::is_same_v<typename decltype(sum.first.w)::varying_type, mx::axes<y>>);
    const std::tuple slice{mine.first.w.transposed()};
    return std::tuple{sum, std::tuple_cat(mx::pmean<x>(device, slice), mx::pmax<x>(device, slice),
                                          mx::pmin<x>(device, slice, mx::async).wait())};
  })(tree));
  CHECK(sums.first.w.to_vector() == std::vector<float>{4, 6, 8, 10});
  CHECK(sums.first.b.to_vector() == std::vector{2, 0, 1});
  CHECK(sums.second(0) == 8);
  using row = std::vector<float>;
  CHECK(vectors_of(turned) == std::tuple{row{2, 4, 3, 5}, row{4, 6, 5, 7}, row{0, 2, 1, 3}});
}

SUITE_CASE("a tree of many and of large blocks is summed in place, and later") {
  const auto mesh = line(count(2));
  std::vector<index_t> lengths(130, 3);
  // A GPU's large block would take the simulator long.
  lengths[64] = simulated ? 300 : (index_t{1} << 20) + 1;
  const auto [now, later] = mx::shard_map<mx::spec<>, mx::spec<x>>(mesh, [&](auto& device) {
    const auto mine = mx::to_device(device, counting(lengths, device.id()));
    auto started = mx::psum<x>(device, mine, mx::async);
    const auto totals = started.wait();
    mx::psum<x>(device, mine, mx::into(mine));
    return std::pair{totals, mx::pbroadcast<x>(device, std::vector{mine[0], mine[64].rows(0, 3), mine[129]}, 0)};
  })();
  const lists expected = summed(lengths, mesh.size());
  CHECK(vectors_of(mx::to_host(now)) == expected);
  const int places[] = {0, 64, 129};
  for (int k = 0; k < 3; ++k) {
    CHECK(mx::to_host(later[k], {0, 3}).to_vector() ==
          std::vector(expected[places[k]].begin(), expected[places[k]].begin() + 3));
  }
}

SUITE_CASE("the other collectives give for a tree what they give for its leaves") {
  const auto mesh = line(count(3));
  const index_t n = mesh.size();
  const auto tree = mx::shard<mx::spec<x>>(mesh, counting({n * n, 2 * n * n}, 1));
  const auto agrees = [&](const auto& collective) {
    const auto [together, apart] = mx::shard_map<mx::spec<x>>([&](auto& device, const auto& mine) {
      return std::pair{collective(device, mine),
                       mx::tree_map([&](const auto& leaf) { return collective(device, leaf); }, mine)};
    })(tree);
    STATIC_REQUIRE(std::is_same_v<decltype(together), decltype(apart)>);
    return vectors_of(mx::to_host(together)) == vectors_of(mx::to_host(apart));
  };
  CHECK(agrees([](auto& device, const auto& v) { return mx::ppermute<x>(device, v, mx::shift{1}); }));
  CHECK(agrees([](auto& device, const auto& v) { return mx::pscan<x>(device, v, mx::exclusive); }));
  CHECK(agrees([](auto& device, const auto& v) { return mx::all_gather<x>(device, v, mx::async).wait(); }));
  CHECK(agrees([](auto& device, const auto& v) { return mx::psum_scatter<x>(device, v, mx::tiled); }));
  CHECK(agrees([](auto& device, const auto& v) { return mx::precv(mx::psend<x>(device, v, mx::shift{1})); }));
  CHECK(agrees([](auto& device, const auto& v) {
    auto to = mx::tree_map([](const auto& leaf) { return mx::zeros_like(leaf); }, v);
    return mx::ppermute<x>(device, v, mx::shift{1}, mx::into(to), mx::async).wait();
  }));
  CHECK(agrees([](auto& device, const auto& v) {
    auto to = mx::tree_map([](const auto& leaf) { return mx::zeros_like(leaf); }, v);
    mx::all_to_all<x>(device, v, 0, 0, mx::tiled, mx::into(to));
    return to;
  }));
}

SUITE_CASE("the collectives that take uneven blocks take trees of them") {
  const auto mesh = line(3);
  const lists whole = counting({4, 1, 0}, 1);
  const auto tree = mx::shard<mx::spec<x>>(mesh, whole);
  using ragged = mx::spec<mx::ragged<x>>;
  const auto [gathered, shifted, dealt, stated] =
      mx::to_host(mx::shard_map<mx::spec<>, ragged, ragged, ragged>([](line_device& device, const auto& mine) {
        return std::tuple{mx::all_gather_v<x>(device, mine), mx::ppermute_v<x>(device, mine, mx::shift{1}),
                          mx::all_to_all<x>(device, mine, 0, 0, mx::tiled),
                          mx::all_to_all<x>(device, std::vector{mine[0]}, 0, 0, mx::tiled, mx::concat_extent{4})};
      })(tree));
  CHECK(vectors_of(gathered) == whole);
  CHECK(vectors_of(shifted) == whole);  // The last device has nothing.
  CHECK(vectors_of(dealt) == lists{{1, 3, 2, 4}, {11}, {}});
  CHECK(vectors_of(stated) == lists{{1, 3, 2, 4}});
}

/// Zero bytes are no fraction: their sum has no denominator.
struct fraction {
  int above, below;

  MESHAX_HOST_DEVICE fraction operator+(fraction other) const {
    const int common = below < other.below ? other.below : below;
    return {above * (common / below) + other.above * (common / other.below), common};
  }
};

SUITE_CASE("a tree's sum gives a caller's operator only the caller's values") {
  const auto mesh = line(count(2));
  const auto sums = mx::to_host(mx::shard_map<mx::spec<>>(mesh, [](line_device& device) {
    return mx::psum<x>(device, mx::to_device(device, std::vector<std::vector<fraction>>{{{1, 2}}, {{1, 4}, {3, 8}}}));
  })());
  CHECK(sums[0](0).above == mesh.size());
  CHECK(sums[1](1).above == 3 * mesh.size());
  CHECK(sums[1](1).below == 8);
}

SUITE_CASE("devices whose trees differ disagree") {
  const auto mesh = line(2);
  using named = std::map<std::string, lists>;
  const auto run = [&](const named& first, const named& second, bool gathers = false) {
    const auto results = mx::shard_map<mx::spec<x>>(mesh, [&](auto& device) {
      const auto tree = mx::to_device(device, device.id() == 0 ? first : second);
      return gathers ? mx::all_gather<x>(device, tree, mx::tiled) : mx::psum<x>(device, tree);
    })();
    return mx::to_host(results);
  };
  const named usual{{"a", counting({4, 4}, 0)}};
  CHECK_ERROR(run(usual, {{"a", counting({4, 4, 4}, 0)}}), "psum of a tree of int (8)", "psum of a tree of int (12)");
  CHECK_ERROR(run(usual, {}), "psum of a tree of int (8)", "psum of a tree of int (0)");
  CHECK_ERROR(run(usual, {{"b", counting({4, 4}, 0)}}), "psum of a tree of int (8)",
              "the same keys, lengths and shapes");
  CHECK_ERROR(run(usual, {{"a", counting({8}, 0)}}), "the same keys, lengths and shapes");
  CHECK_ERROR(run(usual, {{"b", counting({4, 4}, 0)}}, true), "all_gather", "the same keys, lengths and shapes");
  CHECK_NOTHROW(run(usual, usual));
}

SUITE_CASE("a tree's sum refuses crossed or unfinished targets, and a choice among its leaves is no replica") {
  const auto mesh = line(2);
  const auto crossed = mx::shard_map(mesh, [](auto& device) {
    const auto tree = mx::to_device(device, counting({2, 2}, 0));
    mx::psum<x>(device, tree, mx::into(std::vector{tree[1], tree[0]}));
  });
  CHECK_ERROR(crossed(), "psum", "overlaps");
  const auto early = mx::shard_map(mesh, [](auto& device) {
    const auto tree = mx::to_device(device, counting({2, 2}, 0));
    auto started = mx::psum<x>(device, tree, mx::into(tree), mx::async);
    mx::copy(tree[1]);
    started.wait();
  });
  CHECK_ERROR(early(), "copy", "the result of a pending collective");
  const auto choice = mx::shard_map<mx::spec<mx::none>>(
      mesh, [](auto& device) { return mx::psum<x>(device, mx::to_device(device, counting({2, 2}, 0)))[device.id()]; });
  CHECK_ERROR(mx::to_host(choice()), "output 0 is not replicated");
}

}  // namespace test::collective_trees

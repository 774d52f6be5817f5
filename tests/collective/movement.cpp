#include <type_traits>
#include <utility>
#include <vector>

#include "support/machine.hpp"

namespace test::movement {

using mx::none;

SUITE_CASE("an uneven array is gathered without padding") {
  const auto mesh = line(4);
  const auto values = iota<int>(50);
  const auto by_rows = mx::shard_map<mx::spec<none, none>>([](auto& device, auto block) {
    return mx::all_gather_v<x>(device, block);
  })(mx::shard<mx::spec<x, none>>(mesh, matrix(values, 5, 10)));
  CHECK(by_rows.extent(0) == 5);
  CHECK(by_rows.extent(1) == 10);
  CHECK(values_of(by_rows) == values);
  const auto by_columns = mx::shard_map<mx::spec<x, none>>([](auto& device, auto block) {
    return mx::all_gather_v<x>(device, block, mx::along{1});
  })(mx::shard<mx::spec<none, x>>(mesh, matrix(values, 5, 10)));
  for (mx::index_t copy = 0; copy < 4; ++copy)
    CHECK(mx::to_host(by_columns, {5 * copy, 5 * copy + 5}).to_vector() == values);
}

SUITE_CASE("tiled collectives cut an extent that does not divide into uneven blocks") {
  const auto mesh = line(4);
  const auto scattered = mx::shard_map<mx::spec<x>>([](auto& device, auto block) {
    return mx::psum_scatter<x>(device, block, mx::tiled);
  })(mx::shard<mx::spec<none>>(mesh, iota<int>(5)));
  CHECK(values_of(scattered) == std::vector{0, 4, 8, 12, 16});
  const auto turned = mx::shard_map<mx::spec<none, x>>([](auto& device, auto block) {
    return mx::all_to_all<x>(device, block, 1, 0, mx::tiled);
  })(mx::shard<mx::spec<x, none>>(mesh, matrix(iota<int>(40), 8, 5)));
  CHECK(values_of(turned) == iota<int>(40));
}

SUITE_CASE("ppermute follows the order of its axes") {
  using yx = mx::axes<y, x>;
  const auto shifted = mx::shard_map<mx::spec<yx>>([](auto& device, auto block) {
    return mx::ppermute<y, x>(device, block, mx::shift{1});
  })(mx::shard<mx::spec<yx>>(grid(2, 2), iota<int>(4)));
  CHECK(values_of(shifted) == std::vector{3, 0, 1, 2});
}

SUITE_CASE("a shift comes round the ring, or leaves zeros behind it") {
  const auto values = mx::shard<mx::spec<x>>(line(3), iota<int>(3, 1));
  const auto moved = [&](mx::shift move) {
    return values_of(mx::shard_map<mx::spec<x>>(
        [&](auto& device, auto block) { return mx::ppermute<x>(device, block, move); })(values));
  };
  CHECK(moved({.by = -1}) == std::vector{2, 3, 1});
  CHECK(moved({.by = 7}) == std::vector{3, 1, 2});
  CHECK(moved({.by = 0, .wrap = false}) == std::vector{1, 2, 3});
  CHECK(moved({.by = 1, .wrap = false}) == std::vector{0, 1, 2});
  CHECK(moved({.by = -2, .wrap = false}) == std::vector{3, 0, 0});
  CHECK(moved({.by = -3, .wrap = false}) == std::vector{0, 0, 0});
}

SUITE_CASE("a number on the host takes part in a collective as it is") {
  const auto mesh = line(4);
  const auto results = mx::shard_map<mx::spec<x, mx::none>>(mesh, [](auto& device) {
    const int mine = device.id() + 1;
    const std::vector<int> row{mx::psum<x>(device, mine),
                               static_cast<int>(2 * mx::pmean<x>(device, mine)),
                               mx::pmax<x>(device, mine, mx::index_groups{{{0, 1}, {2, 3}}}),
                               mx::pmin<x>(device, mine),
                               mx::pscan<x>(device, mine, mx::exclusive),
                               mx::pbroadcast<x>(device, mine, 2),
                               mx::all_gather<x>(device, mine)(3 - device.id())};
    return mx::to_device(device, matrix(row, 1, 7));
  })();
  CHECK(values_of(results) == std::vector{10, 5, 2, 1, 0, 3, 4,  //
                                          10, 5, 2, 1, 1, 3, 3,  //
                                          10, 5, 4, 1, 3, 3, 2,  //
                                          10, 5, 4, 1, 6, 3, 1});
}

SUITE_CASE("ragged blocks are permuted with their lengths") {
  const auto lists = deal(line(4), std::vector<std::vector<int>>{{1, 2, 3}, {}, {4}, {5, 6}});
  const auto permute = mx::shard_map<mx::spec<mx::ragged<x>>>(
      [](auto& device, auto block, const auto& perm) { return mx::ppermute_v<x>(device, block, perm); });
  const auto rotated = permute(lists, mx::shift{1});
  CHECK(values_of(rotated) == std::vector{5, 6, 1, 2, 3, 4});
  CHECK(rotated.held_by(1, 0) == mx::interval{2, 5});
  CHECK(values_of(permute(lists, mx::permutation{{0, 3}, {2, 2}})) == std::vector{4, 1, 2, 3});
  CHECK_ERROR(permute(lists, mx::permutation{{0, 1}, {2, 1}}), "index 1 is a destination twice");
}

SUITE_CASE("only the devices that psend names take part") {
  const auto result = mx::shard_map<mx::spec<x>>([](auto& device, auto block) -> decltype(block) {
    if (device.id() == 2) return block;
    auto token = mx::psend<x>(device, block, {{3, 0}, {0, 1}});
    return mx::precv(std::move(token));
  })(mx::shard<mx::spec<x>>(line(4), iota<int>(4, 10)));
  CHECK(values_of(result) == std::vector{13, 10, 12, 0});
}

SUITE_CASE("pbroadcast removes only its own axis") {
  const auto mesh = grid(2, 2, {.checked = true});
  const auto values = mx::shard<mx::spec<mx::axes<x, y>>>(mesh, iota<int>(8));
  const auto from = mx::shard_map<mx::spec<x>>([](auto& device, auto block, int source) {
    auto result = mx::pbroadcast<y>(device, block, source);
    static_assert(std::is_same_v<typename decltype(result)::varying_type, mx::axes<x>>);
    return result;
  });
  CHECK(values_of(from(values, 1)) == std::vector{2, 3, 6, 7});
  CHECK_ERROR(from(values, 2), "index 2 of 2");
}

SUITE_CASE("a gather within groups follows each group's order") {
  const auto gathered = mx::shard_map<mx::spec<x>>([](auto& device, auto block) {
    return mx::all_gather<x>(device, block, mx::index_groups{{{2, 0}, {1, 3}}}, mx::tiled, mx::async).wait();
  })(mx::shard<mx::spec<x>>(line(4), iota<int>(4)));
  CHECK(values_of(gathered) == std::vector{2, 0, 1, 3, 2, 0, 1, 3});
}

SUITE_CASE("assumed replication is verified in checked mode") {
  const auto mesh = line(3, {.checked = true});
  const auto assume =
      mx::shard_map<mx::spec<none>>([](auto& device, auto block) { return mx::assume_replicated<x>(device, block); });
  CHECK(values_of(assume(mx::shard<mx::spec<x>>(mesh, std::vector{7, 7, 7}))) == std::vector{7});
  CHECK_ERROR(assume(mx::shard<mx::spec<x>>(mesh, std::vector{7, 7, 8})), "assume_replicated", "devices 0 and 2");
}

}  // namespace test::movement

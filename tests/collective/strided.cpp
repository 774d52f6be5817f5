// Collectives of slices and of uneven blocks.

#include <array>
#include <functional>
#include <tuple>
#include <type_traits>
#include <vector>

#include "support/machine.hpp"

namespace test::strided_collectives {

using mx::none;
using ints = std::vector<int>;
using line_device = mx::device<line_mesh>;

/// What each device found. Catch's assertions are for one thread.
std::vector<ints> found_on_each(const line_mesh& mesh, const std::function<ints(line_device&)>& body) {
  std::vector<ints> found(mesh.size());
  mx::shard_map(mesh, [&](line_device& device) { found[device.id()] = body(device); })();
  return found;
}

auto own_matrix(line_device& device, int rows, int columns) {
  return mx::to_device(device, iota<int>(mx::index_t{rows} * columns, 100 * device.id())).reshaped(rows, columns);
}

struct last_wins {
  MESHAX_HOST_DEVICE int operator()(int /*a*/, int b) const { return b; }
};

SUITE_CASE("every collective gives for slices what it gives for their copies") {
  const auto mesh = line(3);
  const auto found = found_on_each(mesh, [](line_device& device) {
    const auto slice = own_matrix(device, 4, 5).columns(1, 4).transposed();
    const auto dense = mx::copy(slice);
    ints agree;
    const auto compare = [&](const auto& collective) {
      const auto expected = collective(dense);
      const auto wider = mx::zeros<int>(device, expected.extent(0), expected.extent(1) + 2);
      const auto returned = collective(slice, mx::into(wider.columns(1, expected.extent(1) + 1)));
      static_assert(
          std::is_same_v<typename decltype(returned)::varying_type, typename decltype(expected)::varying_type>);
      const auto edge = mx::zeros<int>(device, expected.extent(0), 1);
      agree.push_back(mx::to_host(device, returned) == mx::to_host(device, expected) &&
                      mx::to_host(device, wider) ==
                          mx::to_host(device, mx::concatenate(edge, expected, edge, mx::along{1})));
    };
    compare([&](const auto& v, auto... to) { return mx::psum<x>(device, v, to...); });
    compare([&](const auto& v, auto... to) { return mx::pmax<x>(device, v, mx::async, to...).wait(); });
    compare([&](const auto& v, auto... to) { return mx::preduce<x>(device, v, last_wins{}, to...); });
    compare([&](const auto& v, auto... to) { return mx::pscan<x>(device, v, to...); });
    compare([&](const auto& v, auto... to) { return mx::psum_scatter<x>(device, v, mx::tiled, mx::along{-1}, to...); });
    compare([&](const auto& v, auto... to) { return mx::all_gather<x>(device, v, mx::tiled, mx::along{-2}, to...); });
    compare([&](const auto& v, auto... to) { return mx::all_gather_v<x>(device, v.rows(0, device.id()), to...); });
    compare([&](const auto& v, auto... to) { return mx::all_to_all<x>(device, v, -2, -1, to...); });
    compare([&](const auto& v, auto... to) { return mx::pbroadcast<x>(device, v, 1, to...); });
    compare([&](const auto& v, auto... to) { return mx::ppermute_v<x>(device, v, mx::shift{1}, to...); });
    compare([&](const auto& v, auto... to) { return mx::precv(mx::psend<x>(device, v, {{0, 1}, {1, 2}}, to...)); });
    compare([&](const auto& v, auto... to) { return mx::ring_all_to_all_v<x>(device, v, ints{2, 0, 1}, to...).rows; });
    return agree;
  });
  for (const int id : local_ids(mesh)) CHECK(found[id] == ints(12, 1));
}

SUITE_CASE("columns of a matrix are exchanged in place") {
  const auto mesh = line(2);
  const auto found = found_on_each(mesh, [](line_device& device) {
    const auto values = own_matrix(device, 2, 4);
    auto right = mx::ppermute<x>(device, values.at(1, 2), mx::shift{1}, mx::into(values.at(1, 0)), mx::async);
    auto left = mx::ppermute<x>(device, values.at(1, 1), mx::shift{1}, mx::into(values.at(1, 3)), mx::async);
    right.wait();
    left.wait();
    mx::psum<x>(device, values.columns(1, 3), mx::into(values.columns(1, 3).transposed()));
    return mx::to_host(device, values).to_vector();
  });
  const std::vector<ints> expected{{102, 102, 110, 101, 106, 104, 112, 105}, {2, 102, 110, 1, 6, 104, 112, 5}};
  for (const int id : local_ids(mesh)) CHECK(found[id] == expected[id]);
}

SUITE_CASE("the slices of a pending collective are kept from other calls") {
  const auto during = [](int read, int written) {
    found_on_each(line(2), [&](line_device& device) {
      const auto values = own_matrix(device, 2, 4);
      auto sum = mx::psum<x>(device, values.at(1, 0), mx::into(values.at(1, 1)), mx::async);
      mx::copy(values.at(1, read), mx::into(values.at(1, written)));
      sum.wait();
      return ints{};
    });
  };
  CHECK_NOTHROW(during(0, 2));
  CHECK_ERROR(during(1, 2), "overlaps the result of a pending collective");
  CHECK_ERROR(during(2, 0), "overlaps the input of a pending collective");
  CHECK_ERROR(during(2, 1), "overlaps the result of a pending collective");
}

SUITE_CASE("the slices in a tree may interleave, but one leaf's result may not replace another's input") {
  const auto mesh = line(2);
  const auto sum_into = [&](int first, int second) {
    return found_on_each(mesh, [&](line_device& device) {
      const auto values = own_matrix(device, 2, 4);
      mx::psum<x>(device, std::tuple{values.at(1, 0), values.at(1, 1)},
                  mx::into(std::tuple{values.at(1, first), values.at(1, second)}));
      return mx::to_host(device, mx::concatenate(values.at(1, first), values.at(1, second))).to_vector();
    });
  };
  const auto found = sum_into(0, 3);
  for (const int id : local_ids(mesh)) CHECK(found[id] == ints{100, 108, 102, 110});
  CHECK_ERROR(sum_into(1, 2), "another leaf's input");
  CHECK_ERROR(sum_into(2, 2), "overlaps that of another leaf");
}

SUITE_CASE("a negative dimension of a gather counts from the end of its result") {
  const auto stacked = mx::shard_map<mx::spec<none, none>>([](line_device& device, auto block) {
    return mx::all_gather<x>(device, block, mx::along{-1});
  })(mx::shard<mx::spec<x>>(line(2), iota<int>(6)));
  CHECK(values_of(stacked) == ints{0, 3, 1, 4, 2, 5});
  CHECK_ERROR(found_on_each(line(2),
                            [](line_device& device) {
                              mx::all_to_all<x>(device, own_matrix(device, 2, 2), -3, 0);
                              return ints{};
                            }),
              "dimension -3", "(2, 2)");
}

SUITE_CASE("uneven pencils are turned, with or without their extents") {
  const auto mesh = grid(2, 2);
  const auto [a, b, c] = GENERATE(std::array{5, 7, 3}, std::array{1, 3, 1});
  const ints values = iota<int>(mx::index_t{a} * b * c);
  const auto along_c = mx::shard<mx::spec<x, y, none>>(mesh, mx::view<const int, 3>(values.data(), a, b, c));
  const auto along_a = mx::shard_map<mx::spec<none, x, y>>([](auto& device, auto block) {
    return mx::all_to_all<x>(device, mx::all_to_all<y>(device, block, -1, 1, mx::tiled), 1, 0, mx::tiled);
  })(along_c);
  CHECK(values_of(along_a) == values);
  const auto back = mx::shard_map<mx::spec<x, y, none>>([](auto& device, auto block, int second, int third) {
    const auto along_b = mx::all_to_all<x>(device, block, 0, 1, mx::tiled, mx::concat_extent{second});
    return mx::all_to_all<y>(device, along_b, 1, 2, mx::concat_extent{third}, mx::tiled, mx::async).wait();
  })(along_a, b, c);
  CHECK(values_of(back) == values);
}

SUITE_CASE("a part of a sum, or a call on it, that depends on the position is no replica") {
  const auto mesh = grid(2, 2);
  const auto values = mx::shard<mx::spec<mx::axes<x, y>>>(mesh, iota<int>(16));
  const auto choose = mx::shard_map<mx::spec<none>>([](auto& device, auto block, int way, int step) {
    const int at = step * mx::axis_index<x>(device);
    const auto along_x = mx::psum<x>(device, block);
    if (way == 0) return mx::psum<y>(device, along_x).rows(at, at + 2);
    if (way == 1) return mx::copy(mx::psum<y>(device, along_x).slice(0, at, at + 2));
    if (way == 2) return mx::psum<y>(device, along_x.rows(at, at + 2));
    if (way == 3) return mx::pbroadcast<y>(device, along_x, at);
    return at == 0 ? mx::pmax<y>(device, along_x) : mx::pmin<y>(device, along_x);
  });
  const int way = GENERATE(0, 1, 2, 3, 4);
  CAPTURE(way);
  CHECK(values_of(choose(values, way, 0))[0] == std::array{24, 24, 24, 8, 16}[way]);
  CHECK_ERROR(values_of(choose(values, way, 1)), "output 0 is not replicated");
}

SUITE_CASE("a tiled all_to_all takes ragged blocks, and may cut the dimension that it joins") {
  const auto lists = deal(line(3), std::vector<ints>{{1, 2, 3, 4, 5}, {}, {6, 7}});
  const auto dealt = mx::shard_map<mx::spec<mx::ragged<x>>>(
      [](line_device& device, auto block) { return mx::all_to_all<x>(device, block, 0, 0, mx::tiled); })(lists);
  CHECK(values_of(dealt) == ints{1, 2, 6, 3, 4, 7, 5});
  CHECK(dealt.held_by(1, 0) == mx::interval{3, 6});

  const auto misstated = [](line_device& device, auto block) {
    mx::all_to_all<x>(device, block, 0, 0, mx::tiled, mx::concat_extent{9});
  };
  CHECK_ERROR(mx::shard_map(misstated)(lists), "concat_extent{9}", "a length of 3");
  const auto wrong_dimension = [](line_device& device, auto block) {
    mx::all_to_all<x>(device, block.reshaped(block.size(), 1), 0, 1, mx::tiled);
  };
  CHECK_ERROR(mx::shard_map(wrong_dimension)(lists), "only dimension 1 may differ");
}

}  // namespace test::strided_collectives

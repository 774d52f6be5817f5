#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "support/machine.hpp"

namespace test::slices {

using mx::none;
using ints = std::vector<int>;
using line_device = mx::device<line_mesh>;

template <std::size_t Rank, class Varying = mx::axes<x>, class T = int>
using slice_type = mx::strided_block<T, Rank, Varying, platform>;

template <class B>
concept has_data = requires(const B& b) { b.data(); };
template <class B>
concept has_begin = requires(const B& b) { b.begin(); };
template <class B>
concept has_view = requires { std::declval<B>().view(); };

static_assert(has_data<mx::block<int, 2, mx::axes<x>, platform>> && !has_data<slice_type<2>>);
static_assert(has_begin<mx::block<int, 2, mx::axes<x>, platform>> && !has_begin<slice_type<2>>);
static_assert(has_view<slice_type<2>&> && !has_view<slice_type<2>>);
static_assert(std::is_convertible_v<slice_type<2, mx::axes<>>, slice_type<2, mx::axes<x>, const int>>);
static_assert(!std::is_convertible_v<slice_type<2>, slice_type<2, mx::axes<>>>);
static_assert(!std::is_convertible_v<slice_type<2, mx::axes<x>, const int>, slice_type<2>>);
static_assert(!std::is_convertible_v<slice_type<2>, mx::block<int, 2, mx::axes<x>, platform>>);

/// 0, 1, 2 and so on.
template <class... I>
auto counting(line_device& device, I... extents) {
  return mx::to_device(device, iota<int>((extents * ...))).reshaped(extents...);
}

template <class Block>
ints read(line_device& device, const Block& values) {
  return mx::to_host(device, values).to_vector();
}

struct minus {
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a - b; }
};

SUITE_CASE("slices and transposes compose, along any dimension", "[one-process]") {
  mx::shard_map(line(1), [](line_device& device) {
    const auto cube = counting(device, 2, 3, 4);
    CHECK(read(device, cube.slice(1, 1, 2)) == ints{4, 5, 6, 7, 16, 17, 18, 19});
    CHECK(read(device, cube.slice(-1, 1, 3).slice(-2, {1, 3})) == ints{5, 6, 9, 10, 17, 18, 21, 22});
    CHECK(read(device, cube.at(-1, 3)) == ints{3, 7, 11, 15, 19, 23});
    CHECK(read(device, cube.at(1, 2).transposed().rows(1, 3)) == ints{9, 21, 10, 22});
    CHECK(read(device, cube.at(0, 1).columns(0, 1)) == ints{12, 16, 20});
    CHECK(mx::to_host(device, cube.at(2, 1).at(1, 2).at(0, 1))() == 21);
    CHECK(read(device, cube.slice(1, 3, 3)).empty());

    const auto turned = cube.transposed(-1, 0, 1);
    CHECK(turned.extent(0) == 4);
    CHECK(turned.extent(-1) == 3);
    CHECK(read(device, turned.rows(1, 2)) == ints{1, 5, 9, 13, 17, 21});
    CHECK(read(device, turned.transposed(1, 2, 0)) == iota<int>(24));
    CHECK(read(device, mx::copy(cube.transposed()).rows(3, 4)) == ints{3, 15, 7, 19, 11, 23});

    const auto part = turned.slice(2, 1, 3);
    CHECK(part.view().data_handle() == cube.data() + 4);
    CHECK(ints{int(part.view().stride(0)), int(part.view().stride(1)), int(part.view().stride(2))} == ints{1, 12, 4});

    CHECK_ERROR(cube.slice(1, 2, 4), "indices 2 to 4 of dimension 1", "(2, 3, 4)");
    CHECK_ERROR(cube.slice(-1, -1, 2), "indices -1 to 2 of dimension 2");
    CHECK_ERROR(cube.slice(-4, 0, 1), "no dimension -4", "rank 3");
    CHECK_ERROR(cube.at(0, 2), "index 2 of dimension 0");
    CHECK_ERROR(cube.transposed(0, 2, -1), "names dimension 2 twice");
  })();
}

SUITE_CASE("a slice keeps a temporary block alive") {
  mx::shard_map(line(1), [](line_device& device) {
    const auto part = counting(device, 2, 3).columns(1, 3);
    const auto other = mx::zeros<int>(device, 2, 3);
    CHECK(read(device, part) == ints{1, 2, 4, 5});
  })();
}

SUITE_CASE("large transposes of every width of element are copied whole") {
  const auto check = []<class T>(line_device& device, T /*zero*/) {
    constexpr int planes = 2, rows = 70, columns = 37;
    const auto values = iota<T>(planes * rows * columns);
    const auto cube = mx::to_device(device, values).reshaped(planes, rows, columns);
    const auto turned = mx::to_host(device, cube.transposed(2, 0, 1));
    const auto written = mx::empty<T>(device, planes, columns, rows);
    mx::copy(cube, mx::into(written.transposed(0, 2, 1)));
    const auto swapped = mx::to_host(device, written);
    int wrong = 0;
    for (int i = 0; i < planes * rows * columns; ++i) {
      const int p = i / (rows * columns), r = i / columns % rows, c = i % columns;
      wrong += turned(c, p, r) != values[i] || swapped(p, c, r) != values[i] ? 1 : 0;
    }
    CHECK(wrong == 0);
  };
  mx::shard_map(line(1), [&](line_device& device) {
    check(device, std::uint8_t{});
    check(device, std::uint16_t{});
    check(device, float{});
    check(device, double{});
  })();
}

SUITE_CASE("maps and copies read and write slices, which may interleave but not overlap", "[one-process]") {
  mx::shard_map(line(1), [](line_device& device) {
    const auto subtract = mx::vmap(mx::vmap(minus{}));
    const auto square = counting(device, 3, 3);
    CHECK(read(device, subtract(square, square.transposed())) == ints{0, -2, -4, 2, 0, -2, 4, 2, 0});
    CHECK_ERROR(subtract(square, square, mx::into(square.transposed())), "overlaps argument 0");
    CHECK_ERROR(mx::copy(square, mx::into(square.transposed())), "overlap");
    CHECK_ERROR(mx::copy(square.columns(0, 2), mx::into(square.columns(1, 3))), "overlap");
    CHECK_ERROR(mx::copy(square.columns(0, 2), mx::into(square.columns(2, 3))), "(3, 2)", "(3, 1)");

    mx::copy(square.at(1, 2), mx::into(square.at(1, 0)));
    CHECK(read(device, square) == ints{2, 1, 2, 5, 4, 5, 8, 7, 8});
    subtract(square.columns(1, 2), square.columns(0, 1), mx::into(square.columns(1, 2)));
    CHECK(read(device, square) == ints{2, -1, 2, 5, -1, 5, 8, -1, 8});
    CHECK(read(device, mx::zeros_like(square.columns(1, 3))) == ints(6, 0));
  })();
}

SUITE_CASE("a body returns slices, also at offsets that depend on its position") {
  const auto mesh = line(3);
  const auto whole = mx::shard<mx::spec<none, none>>(mesh, matrix(iota<int>(14), 2, 7));
  const auto mine = [](line_device& device, auto w) {
    return w.slice(1, mx::block_interval(w.extent(1), 3, mx::axis_index<x>(device)));
  };
  const auto cut = mx::shard_map<mx::spec<none, x>>(mine)(whole);
  CHECK(values_of(cut) == iota<int>(14));
  const auto turned = mx::shard_map<mx::spec<x, none>>([](line_device& /*device*/, auto block) {
    static_assert(std::is_same_v<decltype(block.transposed()), slice_type<2, mx::axes<x>, const int>>);
    return block.transposed();
  })(cut);
  CHECK(values_of(turned) == ints{0, 7, 1, 8, 2, 9, 3, 10, 4, 11, 5, 12, 6, 13});

  // No type follows an offset, so these are found at run time.
  const auto reads = [](line_device& device, auto w) { return w.at(1, mx::axis_index<x>(device)); };
  CHECK_ERROR(values_of(mx::shard_map<mx::spec<none>>(reads)(whole)), "replica");
  const auto writes = [](line_device& device, auto w) {
    auto sum = mx::psum<x>(device, w);
    mx::copy(w.at(1, 6), mx::into(sum.at(1, mx::axis_index<x>(device))));
    return sum;
  };
  CHECK_ERROR(values_of(mx::shard_map<mx::spec<none, none>>(writes)(whole)), "replica");
}

SUITE_CASE("blocks and slices are concatenated", "[one-process]") {
  mx::shard_map(line(1), [](line_device& device) {
    const auto a = counting(device, 2, 2);
    const auto b = mx::assume_replicated<x>(device, counting(device, 3, 2).transposed());
    static_assert(std::is_same_v<decltype(b), const slice_type<2, mx::axes<>>>);
    static_assert(std::is_same_v<decltype(mx::concatenate(b, b)), mx::block<int, 2, mx::axes<>, platform>>);
    static_assert(std::is_same_v<decltype(mx::concatenate(b, a)), mx::block<int, 2, mx::axes<x>, platform>>);
    CHECK(read(device, mx::concatenate(a, a.rows(0, 0), a.transposed())) == ints{0, 1, 2, 3, 0, 2, 1, 3});
    CHECK(read(device, mx::concatenate(b, a, mx::along{-1})) == ints{0, 2, 4, 0, 1, 1, 3, 5, 2, 3});

    const auto out = mx::zeros<int>(device, 2, 5);
    const std::vector<slice_type<2>> parts{a.columns(1, 2), b};
    mx::concatenate(parts, mx::along{1}, mx::into(out.columns(1, 5)));
    CHECK(read(device, out) == ints{0, 1, 0, 2, 4, 0, 3, 1, 3, 5});

    CHECK_ERROR(mx::concatenate(a, b), "(2, 2)", "(2, 3)", "only in dimension 0");
    CHECK_ERROR(mx::concatenate(a, a, mx::along{2}), "no dimension 2");
    CHECK_ERROR(mx::concatenate(std::vector<slice_type<2>>()), "no blocks");
    CHECK_ERROR(mx::concatenate(a, a, mx::into(out)), "(4, 2)", "does not fit", "(2, 5)");
    CHECK_ERROR(mx::concatenate(b, out.columns(0, 2), mx::along{1}, mx::into(out)), "overlaps an input");
  })();
}

SUITE_CASE("a negative dimension counts from the end") {
  const auto mesh = line(2);
  const auto array = mx::shard<mx::spec<none, x>>(mesh, matrix(iota<int>(6), 2, 3));
  CHECK(array.extent(-1) == 3);
  CHECK(array.held_by(1, -1) == mx::interval{2, 3});
  CHECK(mx::to_host(array).extent(-2) == 2);
  const auto layout = mx::layout_of(array);
  CHECK(layout.extent(-2) == 2);
  CHECK(layout.held_by(1, -1) == mx::interval{2, 3});
  CHECK(layout.local_index(-1, 2) == 0);
  CHECK_ERROR(array.extent(-3), "no dimension -3");
}

}  // namespace test::slices

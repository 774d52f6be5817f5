// Batches large enough for a GPU to move whole words and tiles, wherever their arrays begin and end. Each test compares
// whole allocations with a serial loop, so a write beside an output shows.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <tuple>
#include <vector>

#include "on_device.hpp"

namespace test::alignments {

namespace cs = cuda::std;
using byte = std::uint8_t;

/// Threads enough for words, and enough that each takes several turns.
inline index_t some_threads() { return platform::on_host || simulated ? 1100 : 150'000; }
inline index_t many_threads() { return 9 * some_threads(); }

/// The same numbers on a device and on the host.
template <class T>
struct mirrored {
  std::vector<T> host;
  mx::sharded_array<T, mx::spec<mx::none>, line_mesh> array;

  mirrored(const line_mesh& mesh, index_t count, unsigned seed)
      : host(draw(count, seed)), array(mx::shard<mx::spec<mx::none>>(mesh, host)) {}

  T* at(index_t offset) { return array.local_shard(0).data_handle() + offset; }
  bool agrees() const { return values_of(array) == host; }

  static std::vector<T> draw(index_t count, unsigned seed) {
    const std::vector<int> values = random_ints(count, seed);
    return {values.begin(), values.end()};
  }
};

struct difference {
  MESHAX_HOST_DEVICE byte operator()(byte a, byte b) const { return static_cast<byte>(a - 3 * b); }
};

SUITE_CASE("bytes are mapped at every alignment, up to the ends of their allocations") {
  const auto mesh = line(1);
  for (index_t shift = 0; shift < 16; ++shift) {
    CAPTURE(shift);
    const index_t count = 16 * some_threads() + 5 * shift;
    const index_t out_shift = shift % 3 * 7;
    mirrored<byte> a(mesh, shift + count, 1);
    mirrored<byte> b(mesh, count, 2);
    mirrored<byte> out(mesh, out_shift + count + 40, 3);
    mx::vmap(difference{}, {.size = count})(a.at(shift), b.at(0), mx::into(out.at(out_shift)), mesh.stream(0));
    for (index_t i = 0; i < count; ++i) out.host[out_shift + i] = difference{}(a.host[shift + i], b.host[i]);
    CHECK(out.agrees());
    mx::vmap(difference{}, {.size = count})(a.at(shift), b.at(0), mx::into(a.at(shift)), mesh.stream(0));
    for (index_t i = 0; i < count; ++i) a.host[shift + i] = difference{}(a.host[shift + i], b.host[i]);
    CHECK(a.agrees());
  }
}

/// It adds to one output, and leaves some of the other as it is.
struct mixed_sizes {
  MESHAX_HOST_DEVICE void operator()(index_t i, byte a, std::int16_t b, int c, int& total, byte& some) const {
    total += a * b - c + static_cast<int>(i % 5);
    if (c > 0) some = static_cast<byte>(b);
  }
};

SUITE_CASE("numbers of several sizes, an index and two outputs, aligned alike or not") {
  const auto mesh = line(1);
  const std::vector<std::array<index_t, 5>> shifts{{0, 0, 0, 0, 0}, {3, 3, 3, 3, 3}, {1, 2, 3, 0, 4}, {0, 0, 0, 1, 2}};
  for (const auto& at : shifts) {
    CAPTURE(at);
    const index_t count = 4 * many_threads() + at[2];
    mirrored<byte> a(mesh, at[0] + count, 1);
    mirrored<std::int16_t> b(mesh, at[1] + count, 2);
    mirrored<int> c(mesh, at[2] + count, 3);
    mirrored<int> total(mesh, count + 9, 4);
    mirrored<byte> some(mesh, count + 9, 5);
    mx::vmap(mixed_sizes{})(mx::iota(count), a.at(at[0]), b.at(at[1]), c.at(at[2]), mx::into(total.at(at[3])),
                            mx::into(some.at(at[4])), mesh.stream(0));
    for (index_t i = 0; i < count; ++i) {
      mixed_sizes{}(i, a.host[at[0] + i], b.host[at[1] + i], c.host[at[2] + i], total.host[at[3] + i],
                    some.host[at[4] + i]);
    }
    CHECK(total.agrees());
    CHECK(some.agrees());
  }
}

struct scale_and_add {
  template <class T, class Scale>
  MESHAX_HOST_DEVICE T operator()(T a, Scale of_row, T of_column) const {
    return a * of_row + of_column;
  }
};

SUITE_CASE("nested maps over windows of wider arrays, with an argument for each row and one for each column") {
  using window = cs::mdspan<double, cs::dextents<index_t, 2>, cs::layout_stride>;
  struct geometry {
    index_t columns, in_pitch, in_step, out_pitch, shift, chunk;
  };
  const auto mesh = line(1);
  for (const geometry g : {geometry{2, 2, 1, 4, 0, 0},
                           {3, 3, 1, 3, 0, 0},
                           {64, 64, 1, 66, 1, 0},
                           {45, 46, 1, 47, 1, 0},
                           {64, 130, 2, 64, 0, 0},
                           {131, 131, 1, 131, 0, 67}}) {
    CAPTURE(g.columns, g.in_pitch, g.out_pitch);
    const index_t rows = 5 * some_threads() / g.columns;
    mirrored<double> a(mesh, rows * g.in_pitch, 1);
    mirrored<double> of_row(mesh, rows, 2);
    mirrored<double> of_column(mesh, g.columns, 3);
    mirrored<double> out(mesh, rows * g.out_pitch + g.shift, 4);
    const auto window_at = [&](double* first, index_t pitch, index_t step) {
      return window(first, {cs::dextents<index_t, 2>(rows, g.columns), cs::array<index_t, 2>{pitch, step}});
    };
    const auto along_row =
        mx::vmap<mx::in_axes<0, mx::broadcast, 0>>(mx::lanewise(scale_and_add{}), {.chunk_elements = g.chunk});
    mx::vmap<mx::in_axes<0, 0, mx::broadcast>>(along_row)(
        window_at(a.at(0), g.in_pitch, g.in_step), mx::view<double, 1>(of_row.at(0), rows),
        mx::view<double, 1>(of_column.at(0), g.columns), mx::into(window_at(out.at(g.shift), g.out_pitch, 1)),
        mesh.stream(0));
    for (index_t i = 0; i < rows; ++i) {
      for (index_t j = 0; j < g.columns; ++j) {
        out.host[g.shift + i * g.out_pitch + j] =
            a.host[i * g.in_pitch + j * g.in_step] * of_row.host[i] + of_column.host[j];
      }
    }
    CHECK(out.agrees());
  }
}

struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};

SUITE_CASE("a large xmap expression with broadcast operands and an index") {
  using mx::named;
  const auto mesh = line(1);
  for (const auto& [columns, chunk] : {std::array<index_t, 2>{8, 0}, {101, 0}, {203, 102}}) {
    CAPTURE(columns, chunk);
    const index_t rows = 9 * some_threads() / columns;
    const std::vector<int> a = random_ints(rows * columns, 1);
    const std::vector<int> b = random_ints(rows, 2);
    const std::vector<byte> c = mirrored<byte>::draw(columns, 3);
    const auto map = mx::xmap<mx::in_names<named<i, j>, named<i>, named<j>>, mx::out_names<named<i, j>>>(
        [](auto u, auto v, auto w) { return u * v - w * u + mx::cast<int>(u + mx::axis_index<j>(u)); },
        mx::in_chunks<j>{chunk});
    std::vector<int> expected(a.size());
    for (index_t k = 0; k < rows * columns; ++k)
      expected[k] = a[k] * (b[k / columns] - c[k % columns] + 1) + static_cast<int>(k % columns);
    CHECK((values_of(map(mx::shard<mx::spec<x, mx::none>>(mesh, matrix(a, rows, columns)),
                         mx::shard<mx::spec<x>>(mesh, b), mx::shard<mx::spec<mx::none>>(mesh, c))) == expected));
  }
}

SUITE_CASE("xmap folds long rows at every alignment, and their addresses do not change a sum's bits") {
  using mx::named;
  const auto mesh = line(1);
  const auto map = mx::xmap<mx::in_names<named<i, j>, named<j>>, mx::out_names<named<i>, named<>>>(
      [](auto u, auto w) { return std::tuple{mx::psum<j>(u * w), mx::psum<i, j>(u > w)}; });
  for (const index_t columns : {63, 64, 129, 256, 2503}) {
    CAPTURE(columns);
    constexpr index_t rows = 5;
    std::vector<float> row = mirrored<float>::draw(columns, 1);
    const std::vector<byte> weights = mirrored<byte>::draw(columns, 2);
    double sum = 0;
    int larger = 0;
    for (index_t k = 0; k < columns; ++k) {
      row[k] = 110 + row[k] / 7;
      sum += double{row[k]} * weights[k];
      larger += row[k] > static_cast<float>(weights[k]) ? 1 : 0;
    }
    std::vector<float> same_rows;
    for (index_t k = 0; k < rows; ++k) same_rows.insert(same_rows.end(), row.begin(), row.end());
    const auto [sums, count] = map(mx::shard<mx::spec<x, mx::none>>(mesh, matrix(same_rows, rows, columns)),
                                   mx::shard<mx::spec<mx::none>>(mesh, weights));
    const std::vector<float> got = values_of(sums);
    CHECK(std::abs(got[0] - sum) <= 1e-6 * sum);
    CHECK(got == std::vector(rows, got[0]));
    CHECK(values_of(count) == std::vector{static_cast<int>(rows) * larger});
  }
}

SUITE_CASE("xmap folds rows of odd length whose words reach into their neighbours") {
  using mx::named;
  const auto mesh = line(1);
  for (const auto& [columns, chunk] : {std::array<index_t, 2>{65, 0}, {130, 0}, {131, 0}, {257, 0}, {203, 102}}) {
    CAPTURE(columns, chunk);
    constexpr index_t rows = 6;
    const std::vector<int> a = random_ints(rows * columns, 1);
    const std::vector<byte> b = mirrored<byte>::draw(rows * columns, 2);
    std::vector<int> expected(rows);
    int total = 0;
    for (index_t k = 0; k < rows * columns; ++k) {
      expected[k / columns] += a[k] * b[k];
      total += a[k];
    }
    const auto map = mx::xmap<mx::in_names<named<i, j>, named<i, j>>, mx::out_names<named<i>, named<>>>(
        [](auto u, auto v) { return std::tuple{mx::psum<j>(u * v), mx::psum<i, j>(u)}; }, mx::in_chunks<j>{chunk});
    const auto [sums, all] = map(mx::shard<mx::spec<x, mx::none>>(mesh, matrix(a, rows, columns)),
                                 mx::shard<mx::spec<x, mx::none>>(mesh, matrix(b, rows, columns)));
    CHECK(values_of(sums) == expected);
    CHECK(values_of(all) == std::vector{total});
  }
}

/// It reads some of its output row, and leaves some as it is.
struct edit_row {
  template <class Row, class Out>
  MESHAX_HOST_DEVICE void operator()(Row row, Out out, int& total) const {
    for (index_t k = 0; k < row.extent(0); ++k) {
      const auto value = row(k);
      total += static_cast<int>(value);
      if (value > 20) out(k) = static_cast<typename Out::value_type>(out(k) + value + static_cast<int>(k));
    }
  }
};

template <class T>
void check_rows(index_t rows, index_t width, index_t in_shift, index_t out_shift) {
  CAPTURE(sizeof(T), rows, width, in_shift, out_shift);
  const auto mesh = line(1);
  mirrored<T> in(mesh, in_shift + rows * width, 1);
  mirrored<T> out(mesh, out_shift + rows * width + 20, 2);
  mirrored<int> totals(mesh, rows, 3);
  const auto edit = [&](mirrored<T>& target, index_t shift) {
    mx::vmap(edit_row{})(mx::view<T, 2>(in.at(in_shift), rows, width),
                         mx::into(mx::view<T, 2>(target.at(shift), rows, width)), mx::into(totals.at(0)),
                         mesh.stream(0));
    for (index_t row = 0; row < rows; ++row) {
      edit_row{}(mx::view<T, 1>(&in.host[in_shift + row * width], width),
                 mx::view<T, 1>(&target.host[shift + row * width], width), totals.host[row]);
    }
    CHECK(target.agrees());
    CHECK(totals.agrees());
  };
  edit(out, out_shift);
  edit(in, in_shift);
}

SUITE_CASE("a function of rows finds its outputs as they were, at any width and alignment, and in place") {
  for (const index_t width : {1, 2, 3, 6, 16, 64, 129, 200, 300})
    check_rows<int>(70 + 600 / width, width, width % 5, 3);
  for (const index_t shift : {0, 1, 4, 15}) {
    for (const index_t width : {1, 7, 24}) check_rows<byte>(shift == 1 ? 1 : 300, width, shift, 15 - shift);
  }
  check_rows<double>(300, 4, 1, 0);
  check_rows<int>(many_threads(), 3, 1, 2);
}

struct point {
  int x, y, z;
  bool operator==(const point&) const = default;
};

struct rotate {
  MESHAX_HOST_DEVICE point operator()(point p) const { return {p.y, p.z, p.x}; }
};

SUITE_CASE("structs that fill no word are mapped like rows") {
  const std::vector<int> values = random_ints(1002, 1);
  std::vector<point> points(1000);
  for (std::size_t k = 0; k < points.size(); ++k) points[k] = {values[k], values[k + 1], values[k + 2]};
  const auto rotated = mx::pmap<x>(line(1), rotate{}, {.chunk_elements = 333})(points);
  std::ranges::transform(points, points.begin(), rotate{});
  CHECK((values_of(rotated) == points));
}

struct address_of_row {
  MESHAX_HOST_DEVICE const int* operator()(mx::view<const int, 1> row) const { return row.data_handle(); }
};

SUITE_CASE("a function that gives pointers gets the rows themselves") {
  const auto mesh = line(1);
  mirrored<int> values(mesh, 32, 1);
  auto starts = mx::shard<mx::spec<mx::none>>(mesh, std::vector<const int*>(2));
  mx::vmap(address_of_row{})(mx::view<int, 2>(values.at(0), 2, 16), mx::into(starts.local_shard(0)), mesh.stream(0));
  CHECK(values_of(starts) == std::vector<const int*>{values.at(0), values.at(16)});
}

/// Only some groups of a warp take the second sum.
struct sum_and_size {
  template <class Group>
  MESHAX_HOST_DEVICE cs::tuple<int, int> operator()(Group group, mx::view<const int, 1> row) const {
    int sum = 0;
    for (index_t k = group.rank(); k < row.extent(0); k += group.size()) sum += row(k);
    sum = mx::psum(group, sum);
    if (sum > 0) sum += mx::psum(group, group.rank() == 0 ? 1 : 0);
    return {sum, group.size()};
  }
};

SUITE_CASE("a short row gets the smallest group that covers it, and explain says so") {
  const auto mesh = line(1);
  const auto map = mx::pmap<x>(mesh, mx::cooperative(sum_and_size{}));
  for (const index_t width : {1, 2, 3, 8, 9, 16, 17, 64, 300}) {
    CAPTURE(width);
    const index_t rows = width == 16 ? some_threads() + 1 : 77;
    const std::vector<int> values = random_ints(rows * width, 1);
    std::vector<int> expected(rows);
    for (index_t k = 0; k < rows * width; ++k) expected[k / width] += values[k];
    for (int& sum : expected) sum += sum > 0 ? 1 : 0;
    const int lanes = platform::on_host ? 1 : std::min(32, static_cast<int>(std::bit_ceil<std::uint64_t>(width)));
    const auto [sums, sizes] = map(matrix(values, rows, width));
    CHECK((values_of(sums) == expected));
    CHECK((values_of(sizes) == std::vector(rows, lanes)));
    CHECK(mx::explain(map, matrix(values, rows, width)).lanes == lanes);
  }
  const std::vector<int> values(3);
  const auto [sums, sizes] = mx::pmap<x>(mesh, mx::cooperative<32>(sum_and_size{}))(matrix(values, 1, 3));
  CHECK(values_of(sizes) == std::vector{platform::on_host ? 1 : 32});
}

}  // namespace test::alignments

// Compiled for two instruction sets and linked into one program. At -O0 nothing is inlined, so the linker keeps one
// copy of every function that has the same name in both objects. The named types here are the same in both.

#include <cstdio>
#include <numeric>
#include <vector>

#include <meshax/meshax.hpp>

#include "mixed_flags.hpp"

namespace mx = meshax;

namespace test {

struct data : mx::axis<"data"> {};
struct i : mx::axis<"i"> {};

/// How many elements it got at once.
struct count_lanes {
  template <class T>
  int operator()(const T& /*value*/) const {
    return sizeof(T) / sizeof(int);  // NOLINT(bugprone-sizeof-expression): T is an int or a pack of them
  }
};

struct count_row_lanes {
  template <class Row>
  int operator()(Row row) const {
    return count_lanes{}(row(0));
  }
};

struct twice_plus {
  template <class A, class B>
  auto operator()(A a, B b) const {
    return 2 * a + mx::cast<int>(b);
  }
};

struct add_one {
  template <class In, class Out>
  void operator()(In in, Out out) const {
    for (int j = 0; j < in.extent(0); ++j) out(j) = in(j) + 1;
  }
};

struct sum_and_lanes {
  template <class Values, class Rows>
  auto operator()(Values values, Rows rows) const {
    return std::tuple(mx::psum<i>(values), mx::apply(mx::lanewise(count_row_lanes{}), rows));
  }
};

struct share_of_sum {
  template <class Values>
  auto operator()(Values values) const {
    return mx::psum<i>(values) - values;
  }
};

/// Its parameters do not tell the two copies apart.
inline mx::pack<int, 8> sevens() { return 7; }

}  // namespace test

namespace {

constexpr int count = 256;
constexpr int width = 8;
constexpr int register_lanes = REGISTER_BYTES / sizeof(int);

int mistakes = 0;

void check(bool right, const char* what) {
  if (right) return;
  std::printf("with registers of %d bytes, wrong: %s\n", REGISTER_BYTES, what);
  ++mistakes;
}

std::vector<int> steps(int size, int first, int step) {
  std::vector<int> values(size);
  for (int k = 0; k < size; ++k) values[k] = first + k * step;
  return values;
}

template <int Lanes>
void check_values() {
  const auto numbers = steps(count, 0, 1);
  const auto own = mx::vmap(mx::lanewise<Lanes>([](auto a) { return 3 * a; }));
  check(own(numbers).to_vector() == steps(count, 0, 3), "a lambda");
  const auto named = mx::vmap(mx::lanewise<Lanes>(test::twice_plus{}));
  check(named(numbers, mx::iota(count)).to_vector() == steps(count, 0, 3), "a named function with indices");
}

template <class Extents, class Layout = cuda::std::layout_right>
void check_slices(const char* what) {
  const auto in = steps(count * width, 0, 1);
  std::vector<int> out(in.size());
  mx::vmap(mx::lanewise<16>(test::add_one{}))(
      cuda::std::mdspan<const int, Extents, Layout>(in.data(), count, width),
      mx::into(cuda::std::mdspan<int, Extents, Layout>(out.data(), count, width)));
  check(out == steps(count * width, 1, 1), what);
}

void check_own_width() {
  const auto numbers = steps(count, 0, 1);
  const auto lanes_seen = mx::vmap(mx::lanewise(test::count_lanes{}));
  check(lanes_seen(numbers)(0) == 4 * register_lanes, "the lanes of vmap");
  check(mx::explain(lanes_seen, numbers).lanes == 4 * register_lanes, "explain of a lanewise function");
  check(mx::explain(mx::vmap(test::count_lanes{}), numbers).lanes == register_lanes, "explain of a plain function");
}

void check_on_mesh() {
  const auto mesh = mx::make_mesh<test::data>(mx::cpu::devices(2));
  const auto numbers = steps(count, 0, 1);
  const int total = std::accumulate(numbers.begin(), numbers.end(), 0);

  const auto lanes_seen = mx::pmap<test::data>(mesh, mx::lanewise(test::count_lanes{}));
  check(mx::to_host(lanes_seen(numbers)).to_vector() == steps(count, 4 * register_lanes, 0), "the lanes of pmap");
  check(mx::explain(lanes_seen, numbers).lanes == 4 * register_lanes, "explain of pmap");

  const auto others = mx::pmap<test::data, mx::named<test::i>>(mesh, test::share_of_sum{});
  check(mx::to_host(others(numbers)).to_vector() == steps(count, total, -1), "pmap with an axis name");

  const auto table = steps(count * width, 0, 1);
  const auto [sum, lanes] = mx::xmap<mx::in_names<mx::named<test::i>, mx::named<test::i, mx::none>>,
                                     mx::out_names<mx::named<>, mx::named<test::i>>>(test::sum_and_lanes{})(
      mx::shard<mx::spec<test::data>>(mesh, numbers),
      mx::shard<mx::spec<test::data, mx::none>>(mesh, mx::view<const int, 2>(table.data(), count, width)));
  check(mx::to_host(sum).to_vector() == std::vector{total}, "psum in xmap");
  check(mx::to_host(lanes).to_vector() == steps(count, 2 * register_lanes, 0), "the lanes of apply in xmap");
}

}  // namespace

int test::MISTAKES() {
  check_values<0>();
  check_values<16>();
  check_slices<cuda::std::extents<int, cuda::std::dynamic_extent, width>>("slices of static extents");
  check_slices<cuda::std::dextents<int, 2>>("slices of run-time extents");
  check_slices<cuda::std::dextents<int, 2>, cuda::std::layout_left>("strided slices");
  check_own_width();
  check_on_mesh();
  check(sevens()[7] == 7, "a function that returns a pack");
  return mistakes;
}

#include <cmath>
#include <vector>

#include "on_device.hpp"

namespace test::kinds {

// Every function here computes, for a row a and a number b: out(j) = a(j) * b + the sum of a.

struct by_thread {
  template <class Row, class T, class Out>
  MESHAX_HOST_DEVICE void operator()(Row a, T b, Out out) const {
    T sum = 0;
    for (index_t j = 0; j < a.extent(0); ++j) sum += a(j);
    for (index_t j = 0; j < a.extent(0); ++j) {
      out(j) = a(j) * b;
      out(j) += sum;
    }
  }
};

struct by_group {
  template <class Group>
  MESHAX_HOST_DEVICE void operator()(Group group, mx::view<const int, 1> a, int b, mx::view<int, 1> out) const {
    int sum = 0;
    for (index_t j = group.rank(); j < a.extent(0); j += group.size()) sum += a(j);
    sum = mx::psum(group, sum);
    for (index_t j = group.rank(); j < a.extent(0); j += group.size()) out(j) = a(j) * b + sum;
  }
};

struct rows_kernel {
  const int* a;
  const int* b;
  int* out;
  index_t width;

  MESHAX_DEVICE void operator()(index_t i) const {
    by_thread{}(mx::view<const int, 1>(a + i * width, width), b[i], mx::view<int, 1>(out + i * width, width));
  }
};

struct one_row {
  void operator()(mx::view<const int, 1> a, mx::view<const int, 0> b, mx::view<int, 1> out,
                  platform::stream stream) const {
    launch(stream, 1, rows_kernel{a.data_handle(), b.data_handle(), out.data_handle(), a.extent(0)});
  }
};

struct many_rows {
  std::vector<index_t>* calls;

  void operator()(mx::view<const int, 2> a, mx::view<const int, 1> b, mx::view<int, 2> out,
                  platform::stream stream) const {
    calls->push_back(a.extent(0));
    launch(stream, a.extent(0), rows_kernel{a.data_handle(), b.data_handle(), out.data_handle(), a.extent(1)});
  }
};

/// Runs `f` in chunks and compares it with a serial loop.
template <class F>
void check_kind(const one_device& device, const F& f, index_t rows, index_t width, index_t chunk) {
  CAPTURE(mx::detail::type_name<F>(), rows, width, chunk);
  const std::vector<int> a = random_ints(rows * width, 1);
  const std::vector<int> b = random_ints(rows, 2);
  std::vector<int> expected(rows * width + 1, -1);
  for (index_t i = 0; i < rows; ++i) {
    int sum = 0;
    for (index_t j = 0; j < width; ++j) sum += a[i * width + j];
    for (index_t j = 0; j < width; ++j) expected[i * width + j] = a[i * width + j] * b[i] + sum;
  }
  auto on_a = device.put(a);
  auto on_b = device.put(b);
  auto out = device.blank(rows * width + 1);
  mx::vmap(f, {.chunk_elements = chunk})(mx::view<int, 2>(device.data(on_a), rows, width), device.data(on_b),
                                         mx::into(mx::view<int, 2>(device.data(out), rows, width)), device.stream());
  CHECK(values_of(out) == expected);
}

SUITE_CASE("every kind of function in every chunk size equals a serial loop") {
  const one_device device;
  std::vector<std::array<index_t, 3>> cases{{10, 4, 3}, {5, 4, 10}, {0, 4, 3}, {0, 4, 0}, {9, 0, 2}, {17, 4100, 0}};
  for (index_t chunk = 0; chunk <= 20; ++chunk) cases.push_back({19, 5, chunk});
  std::mt19937 random(5);
  const auto below = [&](int limit) { return static_cast<index_t>(random() % limit); };
  for (int i = 0; i < 12; ++i) cases.push_back({below(70), below(80), below(40)});
  std::vector<index_t> calls;
  for (const auto& [rows, width, chunk] : cases) {
    check_kind(device, by_thread{}, rows, width, chunk);
    check_kind(device, mx::lanewise(by_thread{}), rows, width, chunk);
    check_kind(device, mx::cooperative(by_group{}), rows, width, chunk);
    check_kind(device, mx::cooperative<96>(by_group{}), rows, width, chunk);
    check_kind(device, mx::on_stream(one_row{}), rows, width, chunk);
    check_kind(device, mx::on_stream(one_row{}, many_rows{&calls}), rows, width, chunk);
  }
}

SUITE_CASE("a batched form is called once a chunk, and never for no rows") {
  const one_device device;
  const auto calls_for = [&](index_t rows, index_t chunk) {
    std::vector<index_t> calls;
    check_kind(device, mx::on_stream(one_row{}, many_rows{&calls}), rows, 2, chunk);
    return calls;
  };
  CHECK(calls_for(10, 3) == std::vector<index_t>{3, 3, 3, 1});
  CHECK(calls_for(5, 10) == std::vector<index_t>{5});
  CHECK(calls_for(7, 0) == std::vector<index_t>{7});
  CHECK(calls_for(0, 3).empty());
}

struct range_of_row {
  template <class Group>
  MESHAX_HOST_DEVICE int operator()(Group group, mx::view<const int, 1> a) const {
    int most = a(0);
    int least = a(0);
    for (index_t j = group.rank(); j < a.extent(0); j += group.size()) {
      most = mx::max(most, a(j));
      least = mx::min(least, a(j));
    }
    return mx::pmax(group, most) - mx::pmin(group, least);
  }
};

SUITE_CASE("a cooperative function returns a value") {
  const std::vector<int> values = iota<int>(300);
  const auto ranges = mx::pmap<x>(line(2), mx::cooperative<64>(range_of_row{}))(matrix(values, 3, 100));
  CHECK(values_of(ranges) == std::vector{99, 99, 99});
}

struct greatest_half {
  template <class Group>
  MESHAX_HOST_DEVICE float operator()(Group group, float first) const {
    return mx::pmax(group, mx::half(group.rank() == 0 ? first : 1.F));
  }
};

SUITE_CASE("a group's maximum of halves keeps a NaN") {
  const auto most = values_of(mx::pmap<x>(line(1), mx::cooperative(greatest_half{}))(std::vector{NAN, 2.F}));
  CHECK(std::isnan(most[0]));
  CHECK(most[1] == 2);
}

/// Whether the members disagree on the sign of the greatest of 0 and -0.
struct dissent_on_zero {
  template <class Group>
  MESHAX_HOST_DEVICE int operator()(Group group, float zero) const {
    const float most = mx::pmax(group, group.rank() % 2 == 0 ? zero : -zero);
    const int negative = 1 / most < 0 ? 1 : 0;
    return mx::pmax(group, negative) - mx::pmin(group, negative);
  }
};

SUITE_CASE("a group's members keep the same one of two equal values") {
  const auto dissent = mx::pmap<x>(line(1), mx::cooperative(dissent_on_zero{}))(std::vector{0.F, -0.F});
  CHECK(values_of(dissent) == std::vector{0, 0});
}

struct triple {
  MESHAX_HOST_DEVICE int operator()(int a) const { return 3 * a; }
};

struct add_to {
  MESHAX_HOST_DEVICE void operator()(int a, int& total) const { total += a; }
};

SUITE_CASE("a batch large enough to give each GPU thread several elements") {
  const one_device device;
  const index_t count = (1 << 20) + 1029;
  const auto in = device.put(iota<int>(count));
  auto out = mx::vmap(triple{})(in);
  mx::vmap(add_to{})(in, mx::into(out));
  std::vector<int> expected = iota<int>(count);
  for (int& value : expected) value *= 4;
  CHECK((values_of(out) == expected));
}

}  // namespace test::kinds

#include <vector>

#include <cuda/std/utility>

#include "on_device.hpp"

#ifdef MESHAX_TEST_GPU
#include <thrust/device_vector.h>
#endif

namespace test::arguments {

namespace cs = cuda::std;

struct times {
  template <class T, class U>
  MESHAX_HOST_DEVICE auto operator()(T a, U b) const {
    return a * b;
  }
};

struct dot {
  template <class A, class B>
  MESHAX_HOST_DEVICE typename A::value_type operator()(A a, B b) const {
    typename A::value_type sum = 0;
    for (index_t j = 0; j < a.extent(0); ++j) sum += a(j) * b(j);
    return sum;
  }
};

/// What a map without a mesh returned.
template <class Array>
std::vector<int> read(const Array& result) {
  return mx::to_host(result).to_vector();
}

SUITE_CASE("any dimension is mapped, in any layout, and the rest is broadcast") {
  const one_device device;
  const index_t n = 37;
  const std::vector<int> values = random_ints(3 * n, 3);
  auto a = device.put(values);
  auto weights = device.put({1, 10, 100});
  const mx::view<int, 1> w(device.data(weights), 3);
  std::vector<int> expected(n);
  for (index_t i = 0; i < n; ++i) expected[i] = values[i] + 10 * values[n + i] + 100 * values[2 * n + i];

  const mx::view<int, 2> columns(device.data(a), 3, n);
  const auto by_column = mx::vmap<mx::in_axes<-1, mx::broadcast>>(mx::lanewise(dot{}));
  CHECK(read(by_column(columns, w, device.stream())) == expected);

  using extents = cs::dextents<int, 2>;
  const cs::mdspan<int, extents, cs::layout_left> left(device.data(a), n, 3);
  const auto by_row = mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::lanewise(dot{}));
  CHECK(read(by_row(left, w, device.stream())) == expected);

  const cs::mdspan<int, extents, cs::layout_stride> every_other(device.data(a), {extents(18, 3), cs::array{2, int{n}}});
  std::vector<int> halved(18);
  for (index_t i = 0; i < 18; ++i) halved[i] = expected[2 * i];
  CHECK(read(by_row(every_other, w, device.stream())) == halved);
}

SUITE_CASE("maps nest, and out_axes places each one's dimension") {
  const one_device device;
  auto a = device.put({1, 2, 3});
  auto b = device.put({10, 100});
  const mx::view<int, 1> rows(device.data(a), 3);
  const mx::view<int, 1> columns(device.data(b), 2);
  const auto inner = mx::vmap<mx::in_axes<mx::broadcast, 0>>(times{}, {.chunk_elements = 1});
  const auto outer =
      mx::vmap<mx::in_axes<0, mx::broadcast>>(inner, {.chunk_elements = 2})(rows, columns, device.stream());
  CHECK(outer.extent(0) == 3);
  CHECK(read(outer) == std::vector{10, 100, 20, 200, 30, 300});
  const auto flipped = mx::vmap<mx::in_axes<0, mx::broadcast>, mx::out_axes<1>>(inner)(rows, columns, device.stream());
  CHECK(read(flipped) == std::vector{10, 20, 30, 100, 200, 300});
}

struct point {
  int x, y;
};

struct make_point {
  MESHAX_HOST_DEVICE point operator()(int a) const { return {a, -2 * a}; }
};

struct shifted_parts {
  MESHAX_HOST_DEVICE cs::pair<int, double> operator()(const point& p, point by) const {
    return {p.x + by.x, (p.y + by.y) / 2.0};
  }
};

SUITE_CASE("structs go in and out, and a tuple is several results") {
  const auto points = mx::pmap<x>(line(2), make_point{})(std::vector{1, 2, 3});
  const auto [xs, ys] = mx::vmap(shifted_parts{})(points, point{10, 1});
  CHECK(values_of(xs) == std::vector{11, 12, 13});
  CHECK(values_of(ys) == std::vector{-0.5, -1.5, -2.5});
}

SUITE_CASE("raw pointers take their size from the options, and may be written in place") {
  const one_device device;
  auto a = device.put({1, 2, 3, 4});
  int* data = device.data(a);
  mx::vmap(times{}, {.size = 3})(data, 5, mx::into(data), device.stream());
  CHECK(values_of(a) == std::vector{5, 10, 15, 4});
  CHECK_ERROR(mx::vmap(times{})(data, 5, mx::into(data), device.stream()), "map_options::size");
  CHECK_ERROR(mx::vmap(times{}, {.size = 3})(data, 5, mx::into(data + 1), device.stream()), "argument 2 overlaps",
              "argument 0");
  CHECK_ERROR(mx::vmap(times{}, {.chunk_elements = -1}), "chunk_elements is -1");
}

SUITE_CASE("mapped sizes that differ are an error with both sizes") {
  const one_device device;
  auto a = device.blank(12);
  const mx::view<int, 1> five(device.data(a), 5);
  const mx::view<int, 1> seven(device.data(a) + 5, 7);
  CHECK_ERROR(mx::vmap(times{})(five, seven, device.stream()), "argument 0 has 5", "argument 1 has 7");
  CHECK_ERROR(mx::vmap(times{}, {.size = 4})(five, five, device.stream()), "size has 4", "argument 0 has 5");
}

#ifdef MESHAX_TEST_GPU
SUITE_CASE("a view of host memory is refused on a GPU stream") {
  const one_device device;
  std::vector<int> host(4);
  const mx::view<int, 1> values(host.data(), 4);
  CHECK_ERROR(mx::vmap(times{})(values, values, device.stream()), "host memory was given to a GPU");
}

std::vector<int> negated(const thrust::device_vector<int>& values) {
  return read(mx::vmap([] __device__(int a) -> int { return -a; })(values));
}

SUITE_CASE("Thrust vectors run on the GPU without a stream") {
  const thrust::device_vector<int> values(std::vector{1, 2, 3});
  CHECK(negated(values) == std::vector{-1, -2, -3});
}
#endif

}  // namespace test::arguments

// CUB and Thrust, at sizes that take several tiles, so that blocks look back at each other.

#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <algorithm>
#include <cub/device/device_reduce.cuh>
#include <numeric>

#include "on_device.hpp"

namespace ptx_test {

constexpr int many = 40'001;

template <class T>
std::vector<T> random_values(int count, int range) {
  std::mt19937 random(count);
  const int lowest = -range / 2;
  return on_host(count, [&](int) { return static_cast<T>(lowest + static_cast<int>(random() % range)); });
}

struct by_last_digit {
  __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

TEST_CASE("radix sort and merge sort") {
  const int count = GENERATE(100, many);
  std::vector<int> values = random_values<int>(count, 1 << 30);
  const buffer<int> merged(values);
  thrust::stable_sort(thrust::device, merged.get(), merged.get() + count, by_last_digit{});

  const std::vector<float> keys = random_values<float>(count, 1000);
  const buffer<float> sorted_keys(keys);
  std::vector<int> places = on_host(count, [](int i) { return i; });
  const buffer<int> sorted_places(places);
  thrust::stable_sort_by_key(thrust::device, sorted_keys.get(), sorted_keys.get() + count, sorted_places.get());

  std::ranges::stable_sort(values, by_last_digit{});
  CHECK(merged.values() == values);
  std::ranges::stable_sort(places, {}, [&keys](int i) { return keys[i]; });
  CHECK(sorted_places.values() == places);
}

/// Too wide to share a word with a tile's status, so the look-back needs its fences.
struct affine {
  std::uint64_t factor, term;
  __host__ __device__ affine operator+(affine next) const {
    return {factor * next.factor, term * next.factor + next.term};
  }
  bool operator==(const affine&) const = default;
};

TEST_CASE("scans") {
  std::vector<int> values = random_values<int>(many, 100);
  std::vector<affine> maps = on_host(many, [&](int i) { return affine{2U * i + 1, static_cast<unsigned>(values[i])}; });
  const buffer<int> sums(values);
  const buffer<affine> composed(maps);
  thrust::exclusive_scan(thrust::device, sums.get(), sums.get() + many, sums.get());
  thrust::inclusive_scan(thrust::device, composed.get(), composed.get() + many, composed.get());
  std::exclusive_scan(values.begin(), values.end(), values.begin(), 0);
  std::partial_sum(maps.begin(), maps.end(), maps.begin());
  CHECK(sums.values() == values);
  CHECK((composed.values() == maps));
}

TEST_CASE("reductions") {
  const std::vector<double> values = random_values<double>(many, 100'000);
  const buffer<double> in(values);
  CHECK(thrust::reduce(thrust::device, in.get(), in.get() + many) == std::accumulate(values.begin(), values.end(), 0.));

  const buffer<double> most(1);
  std::size_t bytes = 0;
  REQUIRE(cub::DeviceReduce::Max(nullptr, bytes, in.get(), most.get(), many) == cudaSuccess);
  const buffer<char> scratch(bytes);
  REQUIRE(cub::DeviceReduce::Max(scratch.get(), bytes, in.get(), most.get(), many) == cudaSuccess);
  CHECK(most.values()[0] == std::ranges::max(values));
}

struct is_positive {
  __host__ __device__ bool operator()(int value) const { return value > 0; }
};

TEST_CASE("selection and transformation") {
  const std::vector<int> values = random_values<int>(many, 5);
  const buffer<int> in(values);
  const buffer<int> out(many);
  std::vector<int> expected(many);
  const auto agrees = [&](const int* end, auto expected_end) {
    return end - out.get() == expected_end - expected.begin() && out.values() == expected;
  };
  CHECK(agrees(thrust::copy_if(thrust::device, in.get(), in.get() + many, out.get(), is_positive{}),
               std::copy_if(values.begin(), values.end(), expected.begin(), is_positive{})));
  CHECK(agrees(thrust::unique_copy(thrust::device, in.get(), in.get() + many, out.get()),
               std::unique_copy(values.begin(), values.end(), expected.begin())));
  CHECK(agrees(thrust::transform(thrust::device, in.get(), in.get() + many, out.get(), cuda::std::negate<int>()),
               std::transform(values.begin(), values.end(), expected.begin(), std::negate<>())));

  const int* const end = thrust::remove_if(thrust::device, out.get(), out.get() + many, is_positive{});
  std::vector<int> kept = out.values();
  kept.resize(end - out.get());
  std::erase_if(expected, is_positive{});
  CHECK(kept == expected);
}

}  // namespace ptx_test

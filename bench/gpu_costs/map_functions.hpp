#pragma once

// The functions that the GPU's map benchmarks run, as a user writes them. On small integers their results are exact.

#include <cstdint>

#include <meshax/vmap.hpp>

namespace bench::maps {

namespace mx = meshax;

template <class Out>
struct affine {
  template <class T>
  MESHAX_HOST_DEVICE Out operator()(T x) const {
    return static_cast<Out>(2 * x + 1);
  }
};

struct add {
  template <class T>
  MESHAX_HOST_DEVICE T operator()(T a, T b) const {
    return static_cast<T>(a + b);
  }
};

struct saxpy {
  MESHAX_HOST_DEVICE void operator()(float x, float& y) const { y += 2 * x; }
};

struct sum_and_product {
  MESHAX_HOST_DEVICE void operator()(float a, float b, float c, float& sum, float& product) const {
    sum = a + b + c;
    product = a * b * c;
  }
};

struct squared_norm {
  template <class Row>
  MESHAX_HOST_DEVICE float operator()(Row row) const {
    float sum = 0;
    for (int k = 0; k < row.extent(0); ++k) sum += row(k) * row(k);
    return sum;
  }
};

struct shared_squared_norm {
  template <class Group, class Row>
  MESHAX_HOST_DEVICE float operator()(Group group, Row row) const {
    float sum = 0;
    for (int k = group.rank(); k < row.extent(0); k += group.size()) sum += row(k) * row(k);
    return mx::psum(group, sum);
  }
};

template <bool Adds>
struct running_sum {
  static auto result(auto row) { return mx::result<float>(row.extent(0)); }

  template <class Row, class Out>
  MESHAX_HOST_DEVICE void operator()(Row row, Out out) const {
    float sum = 0;
    for (int k = 0; k < row.extent(0); ++k) {
      sum += row(k);
      out(k) = Adds ? out(k) + sum : sum;
    }
  }
};

}  // namespace bench::maps

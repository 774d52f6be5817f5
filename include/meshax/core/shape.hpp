#pragma once

#include <cstddef>
#include <string>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/config.hpp>
#include <meshax/core/error.hpp>

namespace meshax {

/// The most dimensions that an array can have.
inline constexpr int max_rank = 8;

/// The dimension that a call joins or cuts. The default is the first, and a negative one counts from the end.
struct along {
  int dimension = 0;
};

namespace detail {

/// Extents, offsets or strides whose rank is a value.
struct dims {
  int rank = 0;
  index_t at[max_rank] = {};

  MESHAX_HOST_DEVICE constexpr index_t& operator[](int d) { return at[d]; }
  MESHAX_HOST_DEVICE constexpr index_t operator[](int d) const { return at[d]; }

  MESHAX_HOST_DEVICE constexpr index_t product() const {
    index_t result = 1;
    for (int d = 0; d < rank; ++d) result *= at[d];
    return result;
  }

  constexpr dims with(int d, index_t value) const {
    dims result = *this;
    result[d] = value;
    return result;
  }

  friend constexpr bool operator==(const dims&, const dims&) = default;
};

template <class... I>
constexpr dims make_dims(I... values) {
  static_assert(sizeof...(I) <= max_rank, "meshax: an array has at most 8 dimensions; merge some");
  return {static_cast<int>(sizeof...(I)), {static_cast<index_t>(values)...}};
}

MESHAX_INLINE dims inserted(const dims& shape, int d, index_t extent);
MESHAX_INLINE dims removed(const dims& shape, int d);
MESHAX_INLINE dims permuted(const dims& values, const dims& order);

/// A negative dimension counts from the end.
MESHAX_INLINE int checked_dimension(index_t d, int rank);
MESHAX_INLINE std::string to_string(const dims& values);

/// The size of a dense array. Refuses negative extents and sizes that overflow.
MESHAX_INLINE std::size_t byte_size(const dims& shape, std::size_t element_bytes);

/// Row-major strides, in bytes.
constexpr dims dense_strides(const dims& shape, std::size_t element_bytes) {
  dims strides{shape.rank};
  auto stride = static_cast<index_t>(element_bytes);
  for (int d = shape.rank - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= shape[d];
  }
  return strides;
}

/// A rectangular part of an array.
struct box {
  dims start;
  dims shape;

  constexpr bool empty() const { return shape.product() == 0; }
  friend constexpr bool operator==(const box&, const box&) = default;
};

constexpr box whole(const dims& shape) { return {dims{shape.rank}, shape}; }

constexpr box intersect(const box& a, const box& b) {
  box both = a;
  for (int d = 0; d < a.shape.rank; ++d) {
    both.start[d] = greater(a.start[d], b.start[d]);
    both.shape[d] = greater(0, lesser(a.start[d] + a.shape[d], b.start[d] + b.shape[d]) - both.start[d]);
  }
  return both;
}

/// `part`, counted from the corner of `outer`.
constexpr box relative_to(box part, const box& outer) {
  for (int d = 0; d < part.start.rank; ++d) part.start[d] -= outer.start[d];
  return part;
}

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/shape.ipp>
#endif

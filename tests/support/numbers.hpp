#pragma once

// CUDA's vector types where the suite is built for GPUs, and otherwise their likes. Then numbers of a caller's own.

#include <cstdint>
#include <vector>

#include <meshax/meshax.hpp>

#ifdef MESHAX_TEST_GPU
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace test::numbers {

#ifdef MESHAX_TEST_GPU
using ::cuComplex;
using ::float4;
using ::int3;
#else
struct alignas(16) float4 {
  float x, y, z, w;
};
struct int3 {
  int x, y, z;
};
struct alignas(8) float2 {
  float x, y;
};
using cuComplex = float2;
#endif

/// The parts of vectors, one after the other.
template <class Part, class Vector>
std::vector<Part> parts_of(const std::vector<Vector>& vectors) {
  std::vector<Part> parts;
  for (const Vector& one : vectors) {
    parts.insert(parts.end(), {static_cast<Part>(one.x), static_cast<Part>(one.y)});
    if constexpr (meshax::detail::has_z<Vector>) parts.push_back(static_cast<Part>(one.z));
    if constexpr (meshax::detail::has_w<Vector>) parts.push_back(static_cast<Part>(one.w));
  }
  return parts;
}

/// It has the size and the conversions of a 16-bit float, and must not be summed as one.
struct capped {
  std::uint16_t value;

  capped() = default;
  MESHAX_HOST_DEVICE explicit capped(float from) : value(static_cast<std::uint16_t>(from)) {}
  MESHAX_HOST_DEVICE explicit operator float() const { return value; }
  MESHAX_HOST_DEVICE capped operator+(capped other) const {
    other.value = static_cast<std::uint16_t>(value + other.value > 100 ? 100 : value + other.value);
    return other;
  }
  MESHAX_HOST_DEVICE bool operator<(capped other) const { return value < other.value; }
};

/// Wider than any shuffle of CUDA's.
struct moments {
  std::int64_t count, sum, squares, cubes, odd;

  MESHAX_HOST_DEVICE static moments of(std::int64_t n) { return {1, n, n * n, n * n * n, n % 2}; }
  MESHAX_HOST_DEVICE friend moments operator+(const moments& a, const moments& b) {
    return {a.count + b.count, a.sum + b.sum, a.squares + b.squares, a.cubes + b.cubes, a.odd ^ b.odd};
  }
  friend bool operator==(const moments&, const moments&) = default;
};

/// NCCL could add its bits, which would be wrong.
enum class flags : int {};
MESHAX_HOST_DEVICE inline flags operator+(flags a, flags b) {
  return static_cast<flags>(static_cast<int>(a) | static_cast<int>(b));
}

}  // namespace test::numbers

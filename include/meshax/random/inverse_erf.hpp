#pragma once

// The inverse of the error function, for arguments strictly between -1 and 1.

#include <cmath>
#include <cstdint>

#include <meshax/core/half.hpp>

namespace meshax::detail {

/// a * b + c, rounded once if the processor can. Left to itself, a compiler fuses other operations in a vectorised
/// loop than in its tail, and a number would depend on where its block ends.
MESHAX_HOST_DEVICE inline float multiply_add(float a, float b, float c) {
#if defined(__CUDA_ARCH__) || defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  return std::fma(a, b, c);
#else
  return a * b + c;
#endif
}

/// The logarithm of a positive normal float, by the series of atanh. It has no call, so loops around it vectorise.
MESHAX_HOST_DEVICE inline float plain_log(float x) {
  constexpr std::int32_t root_of_half = 0x3f3504f3;
  const auto bits = same_bits<std::int32_t>(x);
  const std::int32_t exponent = (bits - root_of_half) >> 23;
  const auto near_one = same_bits<float>(bits - exponent * (1 << 23));
  const float z = (near_one - 1) / (near_one + 1);
  const float s = z * z;
  const float tail = multiply_add(s, multiply_add(s, 2.F / 9, 2.F / 7), 2.F / 5);
  const float series = multiply_add(s, multiply_add(s, tail, 2.F / 3), 2);
  return multiply_add(static_cast<float>(exponent), 0.69314718F, z * series);
}

/// erfinv(x) / x for w = -log(1 - x²) up to 16, from Giles, "Approximating the erfinv function". JAX uses the same.
MESHAX_HOST_DEVICE inline float inverse_erf_ratio(float w) {
  const bool central = w < 5;
  const float t = central ? w - 2.5F : std::sqrt(w) - 3;
  float sum = central ? 2.81022636e-8F : -2.00214257e-4F;
  const auto add = [&](float near, float far) { sum = multiply_add(sum, t, central ? near : far); };
  add(3.43273939e-7F, 1.00950558e-4F);
  add(-3.5233877e-6F, 1.34934322e-3F);
  add(-4.39150654e-6F, -3.67342844e-3F);
  add(2.1858087e-4F, 5.73950773e-3F);
  add(-1.25372503e-3F, -7.6224613e-3F);
  add(-4.17768164e-3F, 9.43887047e-3F);
  add(0.246640727F, 1.00167406F);
  add(1.50140941F, 2.83297682F);
  return sum;
}

MESHAX_HOST_DEVICE inline float inverse_erf(float x) {
  // JAX rounds the square, which shows in the tails. The bound keeps a compiler from fusing it with the subtraction.
  const float square = x * x < 1 ? x * x : 1;
  return x * inverse_erf_ratio(-plain_log(1 - square));
}

/// Halley's method, from the float's approximation or, beyond its range, the asymptote of erfc.
MESHAX_HOST_DEVICE inline double inverse_erf(double x) {
  constexpr double root_of_pi = 1.7724538509055160273;
  const double size = std::fabs(x);
  const double w = -std::log((1 - size) * (1 + size));
  double y =
      w < 16 ? size * inverse_erf_ratio(static_cast<float>(w)) : std::sqrt(w - std::log(root_of_pi / 2 * std::sqrt(w)));
  for (int steps = w < 16 ? 1 : 3; steps > 0; --steps) {
    const double excess = size < 0.5 ? std::erf(y) - size : (1 - size) - std::erfc(y);
    const double newton = excess * (root_of_pi / 2) * std::exp(y * y);
    y -= newton / (1 + y * newton);
  }
  return std::copysign(y, x);
}

}  // namespace meshax::detail

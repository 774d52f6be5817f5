#pragma once

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace sim::detail {

/// A float narrower than 32 bits. It rounds as the host's rounding mode says. The 8-bit ones saturate.
template <class Bits, int mantissa_bits, bool has_infinity = true>
struct narrow_float {
  using stored = Bits;
  static constexpr unsigned sign = 1U << (8 * sizeof(Bits) - 1);
  static constexpr unsigned nan = sign - 1;
  static constexpr unsigned unit = 1U << mantissa_bits;
  static constexpr unsigned largest = (has_infinity ? sign - unit : nan) - 1;
  static constexpr int min_exponent = 2 - static_cast<int>(sign / unit / 2);

  static double decode(Bits bits) {
    const unsigned magnitude = bits & nan;
    const int field = static_cast<int>(magnitude / unit);
    double value =
        std::ldexp(magnitude % unit + (field > 0 ? unit : 0), std::max(field - 1, 0) + min_exponent - mantissa_bits);
    if (magnitude > largest) value = has_infinity && magnitude == largest + 1 ? HUGE_VAL : std::nan("");
    return (bits & sign) != 0 ? -value : value;
  }

  template <class Real>
  static Bits encode(Real value) {
    if (std::isnan(value)) return nan;
    unsigned magnitude = sizeof(Bits) == 1 ? largest : largest + 1;
    if (std::isfinite(value)) {
      const int exponent = value == 0 ? min_exponent : std::max(std::ilogb(value), min_exponent);
      const auto steps = static_cast<unsigned>(std::abs(std::rint(std::ldexp(value, mantissa_bits - exponent))));
      magnitude = std::min(magnitude, static_cast<unsigned>(exponent - min_exponent) * unit + steps);
      if (magnitude > largest && std::fegetround() != FE_TONEAREST &&
          std::fegetround() != (value < 0 ? FE_DOWNWARD : FE_UPWARD))
        magnitude = largest;
    }
    return static_cast<Bits>(magnitude | (std::signbit(value) ? sign : 0));
  }
};

}  // namespace sim::detail

#pragma once

// The formats of floats, and the modifiers that their opcodes share.

#include <cstring>
#include <limits>

#include "../narrow_float.hpp"
#include "decoder.hpp"
#include "warp.hpp"

namespace sim::ptx {

template <class Real, class Bits>
struct native_format {
  using real = Real;
  static constexpr word smallest_normal = std::bit_cast<Bits>(std::numeric_limits<Real>::min());
  static constexpr word sign = word{1} << (8 * sizeof(Bits) - 1);

  static real decode(word bits) { return std::bit_cast<Real>(static_cast<Bits>(bits)); }
  /// A GPU has one NaN for results of 32 bits or fewer.
  template <class From>
  static word encode(From value) {
    return sizeof(Real) == 4 && std::isnan(value) ? sign - 1 : std::bit_cast<Bits>(static_cast<Real>(value));
  }
};

template <int MantissaBits>
struct narrow_format : detail::narrow_float<std::uint16_t, MantissaBits> {
  using base = detail::narrow_float<std::uint16_t, MantissaBits>;
  using real = double;
  static constexpr word smallest_normal = base::unit;

  static real decode(word bits) { return base::decode(static_cast<std::uint16_t>(bits)); }
};

using single_format = native_format<float, std::uint32_t>;
using double_format = native_format<double, std::uint64_t>;
using half_format = narrow_format<10>;
using brain_format = narrow_format<7>;

/// Returns `f(format)`, with the format of a float type.
template <class F>
auto with_format(const value_type& type, F f) {
  if (type.width == 32) return f(single_format{});
  if (type.width == 64) return f(double_format{});
  return type.kind == value_type::brain_float ? f(brain_format{}) : f(half_format{});
}

template <class Format>
word flushed(word bits) {
  return (bits & (Format::sign - 1)) < Format::smallest_normal ? bits & Format::sign : bits;
}

/// .sat keeps a value within 0 and 1, and .relu above 0.
template <class Real>
Real limited(const instruction& i, Real value) {
  if (i.saturates) return value > 0 ? std::min(value, Real{1}) : 0;
  return i.rectifies && value <= 0 ? 0 : value;
}

inline constexpr std::array roundings{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

inline void take_float_modifiers(decoder& d) {
  instruction& i = d.current();
  if (const int rounding = d.take_one({"rn", "rz", "rm", "rp"}); rounding >= 0) i.rounding = roundings[rounding];
  i.flushes = d.take("ftz");
  i.saturates = d.take("sat");
  i.rectifies = d.take("relu");
}

/// The host rounds as the instruction says while this lives.
class rounding_scope {
 public:
  explicit rounding_scope(const instruction& i) : directed_(i.rounding != FE_TONEAREST) {
    if (directed_) std::fesetround(i.rounding);
  }
  rounding_scope(const rounding_scope&) = delete;
  rounding_scope& operator=(const rounding_scope&) = delete;
  ~rounding_scope() {
    if (directed_) std::fesetround(FE_TONEAREST);
  }

 private:
  bool directed_;
};

}  // namespace sim::ptx

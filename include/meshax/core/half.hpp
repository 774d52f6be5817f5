#pragma once

// 16-bit floats that need no CUDA. They have the bits of __half and __nv_bfloat16, and compute as float.

#include <cstdint>
#include <cstring>

#include <meshax/core/config.hpp>

namespace meshax {
namespace detail {

template <class To, class From>
MESHAX_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// Drops the low `count` bits, rounding to the nearest and ties to even.
MESHAX_HOST_DEVICE constexpr std::uint32_t round_off(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

}  // namespace detail

/// IEEE binary16.
struct half {
  half() = default;

  // The conversions in software would keep a GPU from the speed of its memory. Its own differ only in a NaN's bits.

  MESHAX_HOST_DEVICE half(float value) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const auto all = detail::same_bits<std::uint32_t>(value);
    const std::uint32_t magnitude = all & 0x7fffffff;
    std::uint32_t rounded = 0;
    if (magnitude >= (127U + 16) << 23) {
      rounded = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude >= (127U - 14) << 23) {
      rounded = detail::round_off(magnitude - ((127U - 15) << 23), 13);
    } else {
      // Beside 0.5, a float's last place is a subnormal half's, so the addition does the rounding.
      rounded = detail::same_bits<std::uint32_t>(detail::same_bits<float>(magnitude) + 0.5F) - (126U << 23);
    }
    bits = static_cast<std::uint16_t>((all >> 16 & 0x8000) | rounded);
#endif
  }

  MESHAX_HOST_DEVICE operator float() const {
#ifdef __CUDA_ARCH__
    float value = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const std::uint32_t magnitude = bits & 0x7fffU;
    std::uint32_t wide = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255U - 31 : 127U - 15) << 23);
    if (magnitude < 0x400) wide = detail::same_bits<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return detail::same_bits<float>((bits & 0x8000U) << 16 | wide);
#endif
  }

  std::uint16_t bits;
};

/// The upper half of a float.
struct bfloat16 {
  bfloat16() = default;

  MESHAX_HOST_DEVICE bfloat16(float value) {
    const auto all = detail::same_bits<std::uint32_t>(value);
    const bool nan = (all & 0x7fffffff) > 0x7f800000;
    bits = static_cast<std::uint16_t>(nan ? all >> 16 | 0x40 : detail::round_off(all, 16));
  }

  MESHAX_HOST_DEVICE operator float() const { return detail::same_bits<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

}  // namespace meshax

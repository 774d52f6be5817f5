#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include <meshax/checkpoint/conversion.hpp>

namespace meshax::detail {

/// Calls `visit` with a value of the one among `T` that `type` stands for.
template <class... T, class Visit>
void with_stored_type(const data_type& type, const Visit& visit) {
  ((find_data_type<T>() == type ? visit(T{}) : void()), ...);
}

/// An inexact result gets an odd last bit, so that rounding it again to 16 bits is like rounding once.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  return same_bits<float>((same_bits<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1U : 0U)) | 1U);
}
inline float round_to_odd(float value) { return value; }

template <class Stored, class Wide>
void widen_elements(const std::byte* from, Wide* to, index_t count) {
  for (index_t i = 0; i < count; ++i) {
    Stored value;
    std::memcpy(&value, from + i * sizeof(Stored), sizeof(Stored));
    to[i] = static_cast<Wide>(static_cast<sum_of<Stored>>(value));
  }
}

template <class Wanted, class Wide>
void narrow_elements(const Wide* from, std::byte* to, index_t count) {
  for (index_t i = 0; i < count; ++i) {
    Wanted value;
    if constexpr (short_float<Wanted>) {
      value = round_to_odd(from[i]);
    } else {
      value = static_cast<Wanted>(from[i]);
    }
    std::memcpy(to + i * sizeof(Wanted), &value, sizeof(Wanted));
  }
}

/// `Wide` holds every value of `Stored`.
template <class Wide, class... Stored>
void convert_through(const element_conversion& how, const std::byte* from, const data_type& type, std::byte* to,
                     index_t count) {
  std::array<Wide, 2048> wide;
  for (index_t first = 0; first < count; first += std::ssize(wide)) {
    const index_t some = lesser(count - first, std::ssize(wide));
    with_stored_type<Stored...>(
        how.from, [&](auto like) { widen_elements<decltype(like)>(from + first * sizeof(like), wide.data(), some); });
    for (const double missing : how.missing) {
      std::replace(wide.data(), wide.data() + some, static_cast<Wide>(missing), std::numeric_limits<Wide>::quiet_NaN());
    }
    // Two passes, so that the product is rounded as NumPy's is, and not fused with the sum.
    for (index_t i = 0; how.scale != 1 && i < some; ++i) wide[i] *= static_cast<Wide>(how.scale);
    for (index_t i = 0; how.offset != 0 && i < some; ++i) wide[i] += static_cast<Wide>(how.offset);
    with_stored_type<half, bfloat16, float, double>(
        type, [&](auto like) { narrow_elements<decltype(like)>(wide.data(), to + first * sizeof(like), some); });
  }
}

void convert_elements(const element_conversion& how, const std::byte* from, const data_type& type, std::byte* to,
                      index_t count) {
  if (type.kind == data_type::family::complex) {
    const auto part_of = [](const data_type& both) { return find_data_type(data_type::family::real, both.bytes / 2); };
    convert_elements({part_of(how.from)}, from, part_of(type), to, 2 * count);
  } else if (holds_reals(how.from) && how.from.bytes <= sizeof(float) && !how.unpacks()) {
    convert_through<float, half, bfloat16, float>(how, from, type, to, count);
  } else {
    convert_through<double, half, bfloat16, float, double, std::int8_t, std::int16_t, std::int32_t, std::int64_t,
                    std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(how, from, type, to, count);
  }
}

void swap_byte_order(const data_type& type, std::byte* data, index_t count) {
  const std::size_t word = type.kind == data_type::family::complex ? type.bytes / 2 : type.bytes;
  const std::byte* end = data + count * type.bytes;
  with_stored_type<std::uint16_t, std::uint32_t, std::uint64_t>(
      find_data_type(data_type::family::unsigned_integer, word), [&](auto like) {
        for (std::byte* at = data; at != end; at += sizeof(like)) std::reverse(at, at + sizeof(like));
      });
}

}  // namespace meshax::detail

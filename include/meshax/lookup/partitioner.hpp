#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <meshax/core/arithmetic.hpp>

namespace meshax {

/// The type of an id: an integer of 32 or 64 bits. Every value is valid.
template <class K>
concept ring_key = std::integral<K> && (sizeof(K) == 4 || sizeof(K) == 8);

/// Key k lives on device k floor-mod N, so -1 lives on the last device.
struct modulo_partitioner {
  template <ring_key Key>
  MESHAX_HOST_DEVICE constexpr int operator()(Key key, int devices) const {
    const auto remainder = static_cast<int>(key % static_cast<Key>(devices));
    return remainder < 0 ? remainder + devices : remainder;
  }
};

/// Spreads keys evenly whatever their pattern. The owner depends on the key's value, not on its type, and is the same
/// in every release.
struct hash_partitioner {
  template <ring_key Key>
  MESHAX_HOST_DEVICE constexpr int operator()(Key key, int devices) const {
    const std::uint64_t high = detail::mix(static_cast<std::uint64_t>(key)) >> 32;
    return static_cast<int>(high * static_cast<std::uint64_t>(devices) >> 32);
  }
};

namespace detail {

template <class P>
concept built_in_partitioner = std::same_as<P, modulo_partitioner> || std::same_as<P, hash_partitioner>;

}  // namespace detail
}  // namespace meshax

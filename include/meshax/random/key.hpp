#pragma once

// Random keys with the bits of JAX's default generator: Threefry-2x32, in its partitionable form. A number is a pure
// function of a key and an index, so it does not matter which device or thread computes it.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <cuda/std/array>

#include <meshax/core/config.hpp>

namespace meshax {
namespace random {

/// A plain value, which arrays can hold and kernels can take. Its words are those of `jax.random.key_data`.
struct prng_key {
  std::uint32_t words[2];

  friend MESHAX_HOST_DEVICE constexpr bool operator==(const prng_key& a, const prng_key& b) {
    return a.words[0] == b.words[0] && a.words[1] == b.words[1];
  }
};

}  // namespace random

namespace detail {

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
MESHAX_HOST_DEVICE constexpr random::prng_key threefry(random::prng_key key, std::uint64_t counter) {
  const std::uint32_t first = key.words[0];
  const std::uint32_t second = key.words[1];
  const std::uint32_t parity = first ^ second ^ 0x1bd11bdaU;
  std::uint32_t a = static_cast<std::uint32_t>(counter >> 32) + first;
  std::uint32_t b = static_cast<std::uint32_t>(counter) + second;
  const auto mix = [&](int turn) {
    a += b;
    b = (b << turn | b >> (32 - turn)) ^ a;
  };
  const auto four_rounds = [&](bool odd, std::uint32_t to_a, std::uint32_t to_b) {
    mix(odd ? 13 : 17);
    mix(odd ? 15 : 29);
    mix(odd ? 26 : 16);
    mix(odd ? 6 : 24);
    a += to_a;
    b += to_b;
  };
  four_rounds(true, second, parity + 1);
  four_rounds(false, parity, first + 2);
  four_rounds(true, first, second + 3);
  four_rounds(false, second, parity + 4);
  four_rounds(true, parity, first + 5);
  return {{a, b}};
}

}  // namespace detail

namespace random {

/// A seed of more than 32 bits keeps them all, as in JAX's 64-bit mode.
template <std::integral Seed>
MESHAX_HOST_DEVICE constexpr prng_key key(Seed seed) {
  const auto high = sizeof(Seed) > 4 ? static_cast<std::uint64_t>(seed) >> 32 : 0;
  return {{static_cast<std::uint32_t>(high), static_cast<std::uint32_t>(seed)}};
}

/// A new key for each value of `data`, such as a step or a device's position. It is also key number `data` of a split.
template <std::integral Data>
MESHAX_HOST_DEVICE constexpr prng_key fold_in(prng_key parent, Data data) {
  return detail::threefry(parent,
                          sizeof(Data) > 4 ? static_cast<std::uint64_t>(data) : static_cast<std::uint32_t>(data));
}

/// `Count` new keys: `const auto [a, b] = split(parent);`.
template <std::size_t Count = 2>
MESHAX_HOST_DEVICE constexpr cuda::std::array<prng_key, Count> split(prng_key parent) {
  cuda::std::array<prng_key, Count> keys{};
  for (std::size_t i = 0; i != Count; ++i) keys[i] = detail::threefry(parent, i);
  return keys;
}

/// The same on the host, for a count that is known at run time.
MESHAX_INLINE std::vector<prng_key> split(prng_key parent, index_t count);

}  // namespace random
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/random/impl/key.ipp>
#endif

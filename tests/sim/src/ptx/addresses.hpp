#pragma once

// Generic addresses. Global memory has the addresses that the host sees. Each other space has a window where no host
// memory can lie, and each shared variable has a range of its own, so that an overrun never lands in its neighbour.

#include "../memory.hpp"
#include "module.hpp"

namespace sim::ptx {

inline constexpr int window_shift = 48;
inline constexpr word first_window = 0x100;

constexpr word window_of(state_space space) {
  return space <= state_space::global ? 0 : (first_window + static_cast<word>(space)) << window_shift;
}

constexpr state_space space_of(word address) {
  const word window = (address >> window_shift) - first_window;
  const bool known = window > static_cast<word>(state_space::global) && window <= static_cast<word>(state_space::code);
  return known ? static_cast<state_space>(window) : state_space::global;
}

/// An address within a window may come from a register of 32 bits.
constexpr word to_generic(word address, state_space space) {
  return space <= state_space::global ? address : window_of(space) + (address & low_bits(32));
}

inline constexpr int shared_range_shift = 18;

/// What the driver keeps in each block, zeroed. Cooperative groups use it for tiles of several warps.
inline constexpr variable reserved_shared{.name = "the reserved shared memory", .bytes = detail::reserved_shared_bytes};

/// Within the window. All dynamic shared memory has one address.
word shared_address_of(const variable& v);
/// Null if the address is in no variable's range.
const variable* shared_variable_at(word address);

word address_of(function& f);
/// Null for anything else, such as a host function's address.
function* function_at(word address);

/// The memory of a __device__ or __constant__ variable on one GPU, made and initialised when first asked for.
const detail::allocation& storage_of(const variable& v, detail::context where);

inline word address_of(const variable& v, detail::context where) {
  return reinterpret_cast<word>(storage_of(v, where).address);
}

}  // namespace sim::ptx

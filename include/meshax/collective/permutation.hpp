#pragma once

// How a caller says where each index goes.

#include <concepts>
#include <utility>
#include <vector>

#include <meshax/core/config.hpp>

namespace meshax {

/// Pairs of a source and a destination, as indices along a collective's axes. None is a source or a destination twice.
using permutation = std::vector<std::pair<int, int>>;

/// Index i goes to index i + `by`. Past either end it comes round again or, without `wrap`, goes nowhere.
struct shift {
  index_t by = 0;
  bool wrap = true;
};

template <class M>
concept permutation_or_shift = std::same_as<M, permutation> || std::same_as<M, shift>;

namespace detail {

/// Neighbouring indices that move together.
struct index_run {
  index_t from;
  index_t to;
  index_t length;
};

MESHAX_INLINE std::vector<index_run> runs_of(shift move, index_t extent);

inline permutation pairs_of(const permutation& pairs, int /*devices*/) { return pairs; }

MESHAX_INLINE permutation pairs_of(shift move, int devices);

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/permutation.ipp>
#endif

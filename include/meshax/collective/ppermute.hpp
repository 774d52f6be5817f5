#pragma once

#include <utility>
#include <vector>

#include <meshax/collective/pending.hpp>
#include <meshax/collective/permutation.hpp>

namespace meshax {
namespace detail {

inline constexpr int nobody = -1;

/// For each member, whom it sends to and whom it receives from.
struct partners {
  std::vector<int> destination;
  std::vector<int> source;

  MESHAX_INLINE partners(collective_call& call, const permutation& pairs);

  bool involves(int member) const { return destination[member] != nobody || source[member] != nobody; }
};

/// Adds the transfers, and fills the result where none does.
MESHAX_INLINE void plan_permute(collective_call& call, const partners& pairs, const dims& shape);

MESHAX_INLINE void start_ppermute(collective_call& call, const permutation& perm);
MESHAX_INLINE void start_ppermute_v(collective_call& call, const permutation& perm, int dimension);
MESHAX_INLINE void start_psend(collective_call& call, const permutation& perm);

}  // namespace detail

/// Sends each source's block to its destination along `Over`. All have one shape, and a device that nobody sends to
/// gets zeros. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block, permutation_or_shift Move = permutation,
          collective_option... Options>
auto ppermute(const device<Mesh>& self, const Block& values, const Move& move, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_ppermute(call, detail::pairs_of(move, call.group.size()));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("ppermute (for unequal blocks, use ppermute_v)", self, values, start,
                                             options...);
}

/// The same for blocks whose lengths `along` differ; a device that nobody sends to gets length zero. It blocks until
/// the devices have swapped lengths.
template <axis_selection... Over, device_mesh Mesh, any_block Block, permutation_or_shift Move = permutation,
          collective_option<along>... Options>
  requires(Block::rank >= 1)
auto ppermute_v(const device<Mesh>& self, const Block& values, const Move& move, const Options&... options) {
  detail::note_learnt<detail::axis_list_of<Over...>>();  // from the result's length
  const auto start = [&](detail::collective_call& call) {
    detail::start_ppermute_v(call, detail::pairs_of(move, call.group.size()), detail::dimension_in(options...));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("ppermute_v", self, values, start, options...);
}

/// Starts point-to-point transfers, and returns the token for precv. Only the devices that `move` names have to call
/// it. A device that only receives gives a block of the right shape, whose values are not read.
template <axis_selection... Over, device_mesh Mesh, any_block Block, permutation_or_shift Move = permutation,
          collective_option... Options>
  requires(!detail::has_option<detail::async_option, Options...>)
auto psend(const device<Mesh>& self, const Block& values, const Move& move, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_psend(call, detail::pairs_of(move, call.group.size()));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("psend", self, values, start, async, options...);
}

/// Ends a psend, on senders too. Returns what this device received, or zeros.
template <any_block Block>
Block precv(pending<Block> token) {
  return token.wait();
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/ppermute.ipp>
#endif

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

  partners(collective_call& call, const permutation& pairs)
      : destination(call.group.members.size(), nobody), source(destination) {
    const int n = call.group.size();
    for (const auto& [from, to] : pairs) {
      require(from >= 0 && from < n && to >= 0 && to < n, call.op.name, ": the pair (", from, ", ", to,
              ") is out of range for ", n, " devices");
      require(std::exchange(destination[from], to) == nobody, call.op.name, ": index ", from, " is a source twice");
      require(std::exchange(source[to], from) == nobody, call.op.name, ": index ", to, " is a destination twice");
    }
    for (const int to : destination) call.op.arguments = fingerprint(call.op.arguments, to);
  }

  bool involves(int member) const { return destination[member] != nobody || source[member] != nobody; }
};

/// Adds the transfers, and fills the result where none does.
inline void plan_permute(collective_call& call, const partners& pairs, const dims& shape) {
  const int me = call.group.me;
  call.make_result(shape);
  if (pairs.source[me] == me) return call.keep_part(whole(shape), whole(shape));
  if (pairs.destination[me] != nobody) call.send(pairs.destination[me], call.input);
  if (pairs.source[me] != nobody) return call.receive(pairs.source[me], call.output);
  call.output.backend->fill(call.output.data, 0, call.output.bytes());
}

inline void start_ppermute(collective_call& call, const permutation& perm) {
  const partners pairs(call, perm);
  plan_permute(call, pairs, call.input.shape);
  // GPUs need the whole group to call. Empty messages round the ring make a missing device an error on CPUs too.
  const int n = call.group.size();
  bool any_idle = false;
  for (int i = 0; i < n; ++i) any_idle = any_idle || !pairs.involves(i) || pairs.source[i] == i;
  if (any_idle && n > 1) {
    call.add(send_to(call.group.members[(call.group.me + 1) % n], nullptr, 0));
    call.add(receive_from(call.group.members[(call.group.me + n - 1) % n], nullptr, 0));
  }
  call.post();
}

inline void start_ppermute_v(collective_call& call, const permutation& perm, int dimension) {
  const int d = call.checked_dimension(dimension, call.input.shape.rank);
  const partners pairs(call, perm);
  const std::vector<index_t> lengths = call.gather_lengths(d);
  const int source = pairs.source[call.group.me];
  plan_permute(call, pairs, call.input.shape.with(d, source == nobody ? 0 : lengths[source]));
  call.post();
}

inline void start_psend(collective_call& call, const permutation& perm) {
  const partners pairs(call, perm);
  plan_permute(call, pairs, call.input.shape);
  if (!pairs.involves(call.group.me)) return;
  device_group involved;
  for (int i = 0; i < call.group.size(); ++i) {
    if (i == call.group.me) involved.me = involved.size();
    if (pairs.involves(i)) involved.members.push_back(call.group.members[i]);
  }
  call.group = std::move(involved);
  call.post();
}

}  // namespace detail

/// Sends each source's block to its destination along `Over`. All have one shape, and a device that nobody sends to
/// gets zeros. Collective, in stream order.
template <axis_selection... Over, device_mesh Mesh, device_block Block, permutation_or_shift Move = permutation,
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
template <axis_selection... Over, device_mesh Mesh, device_block Block, permutation_or_shift Move = permutation,
          collective_option<along>... Options>
  requires(Block::rank >= 1)
auto ppermute_v(const device<Mesh>& self, const Block& values, const Move& move, const Options&... options) {
  const auto start = [&](detail::collective_call& call) {
    detail::start_ppermute_v(call, detail::pairs_of(move, call.group.size()), detail::dimension_in(options...));
  };
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::varying, typename Block::value_type,
                                Block::rank>("ppermute_v", self, values, start, options...);
}

/// Starts point-to-point transfers, and returns the token for precv. Only the devices that `move` names have to call
/// it. A device that only receives gives a block of the right shape, whose values are not read.
template <axis_selection... Over, device_mesh Mesh, device_block Block, permutation_or_shift Move = permutation,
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
template <device_block Block>
Block precv(pending<Block> token) {
  return token.wait();
}

}  // namespace meshax

#pragma once

#include <algorithm>  // brings the range concepts, and <ranges> is slow to parse
#include <concepts>
#include <span>
#include <vector>

#include <meshax/array/make_block.hpp>
#include <meshax/core/function_kind.hpp>
#include <meshax/ring/ragged_exchange.hpp>

namespace meshax {

/// Rows that have landed on this device. The functor may change them in place.
template <element T, std::size_t Rank>
struct ring_piece {
  int source;         // the sender's index along the ring's axes
  index_t first_row;  // where `rows` starts in the result
  view<T, Rank> rows;
};

/// What ring_all_to_all_v delivers: the rows in the order of their senders, and how many came from each.
template <any_block Block>
struct ring_delivery {
  Block rows;
  std::vector<index_t> counts;
};

namespace detail {

struct no_functor {};

template <class Over, class Block>
using exchanged_block = block<typename Block::value_type, Block::rank, axis_set<typename Block::varying_type, Over>,
                              typename Block::platform_type>;

template <class Counts>
concept count_list = std::integral<typename Counts::value_type> || std::integral<std::ranges::range_value_t<Counts>>;

template <class Mesh, class Counts>
std::vector<index_t> counts_on_host([[maybe_unused]] const device<Mesh>& self, const Counts& counts) {
  if constexpr (any_block<Counts>) {
    static_assert(Counts::rank == 1, "meshax: a block of counts has rank 1");
    return counts_on_host(self, to_host(self, counts));
  } else if constexpr (!std::ranges::range<Counts>) {
    static_assert(
        std::ranges::range<Counts>,
        "meshax: a view does not say where its counts are; give a std::span of host memory, or borrow(device, view)");
    return {};
  } else {
    return std::vector<index_t>(std::ranges::begin(counts), std::ranges::end(counts));
  }
}

template <class Over, class Mesh, class Block, class F>
ring_delivery<exchanged_block<Over, Block>> run_ragged_exchange(const device<Mesh>& self, const Block& rows,
                                                                std::vector<index_t> counts, const block_state* target,
                                                                const F& functor, const ring_options& options) {
  static_assert(Block::rank >= 1, "meshax: ring_all_to_all_v sends rows, so the block needs at least one dimension");
  static_assert(axis_count<Over> > 0, "meshax: name the ring's axes: ring_all_to_all_v<x>(device, rows, counts)");
  using T = typename Block::value_type;
  constexpr bool has_functor = !std::is_same_v<F, no_functor>;
  static_assert(!has_functor || is_on_stream<F>,
                "meshax: the functor is host code that takes (piece, stream); mark it with on_stream(f)");
  const device_state& state = access::state(self);
  note_learnt<typename exchanged_block<Over, Block>::varying_type>();  // from the counts, and the functor's pieces
  if constexpr (!device_block<Block>) {
    require_on(state.context, access::state(rows), "ring_all_to_all_v");
    begin_read("ring_all_to_all_v", access::state(rows));
  }
  const block_state& input = packed(access::state(rows));
  ragged_exchange ring(state.context, state.group(lower_axes<Over, typename Mesh::axes_type>()), type_name<T>(), input,
                       options, has_functor);
  if (ring.is_for_pair()) {
    block_state result = ring.run_in_pair(counts, target);
    return {access::make<exchanged_block<Over, Block>>(std::move(result)), std::move(counts)};
  }
  std::vector<index_t> received = ring.announce(counts);
  block_state result = ring.make_result(target);
  if constexpr (is_on_stream<F>) {
    ring.run(result, [&](int source, interval piece, const block_state& all) {
      T* first = reinterpret_cast<T*>(all.data) + piece.start * all.shape.with(0, 1).product();
      call_on_host(functor.function,
                   ring_piece<T, Block::rank>{source, piece.start,
                                              make_view<Block::rank>(first, all.shape.with(0, piece.size()))},
                   self.stream());
    });
  } else {
    ring.run(result, {});
  }
  return {access::make<exchanged_block<Over, Block>>(std::move(result)), std::move(received)};
}

template <class F>
concept piece_functor = !is_into<F> && !std::is_same_v<F, ring_options>;

}  // namespace detail

/// Sends the first `counts[0]` rows to device 0 along `Over`, the next `counts[1]` to device 1, and so on. `counts` is
/// a range of integers on the host, or a block of them, which is read back first. `on_stream(f)` has `f(ring_piece,
/// stream)` called for each piece as it lands, while later ones travel. Collective. It blocks until the devices have
/// swapped counts; the rest is in stream order.
template <axis_selection... Over, device_mesh Mesh, any_block Block, detail::count_list Counts = std::vector<index_t>,
          detail::piece_functor F = detail::no_functor>
auto ring_all_to_all_v(const device<Mesh>& self, const Block& rows, const Counts& counts, const F& functor = {},
                       const ring_options& options = {}) {
  return detail::run_ragged_exchange<detail::axis_list_of<Over...>>(self, rows, detail::counts_on_host(self, counts),
                                                                    nullptr, functor, options);
}

template <axis_selection... Over, device_mesh Mesh, any_block Block, detail::count_list Counts = std::vector<index_t>>
auto ring_all_to_all_v(const device<Mesh>& self, const Block& rows, const Counts& counts, const ring_options& options) {
  return ring_all_to_all_v<Over...>(self, rows, counts, detail::no_functor{}, options);
}

/// The same into the first rows of the caller's block, which may be longer than needed.
template <axis_selection... Over, device_mesh Mesh, any_block Block, detail::count_list Counts = std::vector<index_t>,
          detail::piece_functor F, class Target>
auto ring_all_to_all_v(const device<Mesh>& self, const Block& rows, const Counts& counts, const F& functor,
                       detail::into_argument<Target> to, const ring_options& options = {}) {
  using over = detail::axis_list_of<Over...>;
  using result = detail::exchanged_block<over, Block>;
  if constexpr (!detail::check_target<result, Target>()) {
    return;
  } else if constexpr (!device_block<Target>) {
    // Pieces land in dense memory.
    auto landed = ring_all_to_all_v<Over...>(self, rows, counts, functor, into(empty_like(to.target)), options);
    const auto filled = to.target.rows(0, landed.rows.extent(0));
    meshax::copy(landed.rows, into(filled));
    using slice = detail::with_varying<std::remove_const_t<Target>, typename result::varying_type>;
    return ring_delivery<slice>{detail::access::make<slice>(detail::access::state(filled)), std::move(landed.counts)};
  } else {
    return detail::run_ragged_exchange<over>(self, rows, detail::counts_on_host(self, counts),
                                             &detail::access::state(to.target), functor, options);
  }
}

template <axis_selection... Over, device_mesh Mesh, any_block Block, detail::count_list Counts = std::vector<index_t>,
          class Target>
auto ring_all_to_all_v(const device<Mesh>& self, const Block& rows, const Counts& counts,
                       detail::into_argument<Target> to, const ring_options& options = {}) {
  return ring_all_to_all_v<Over...>(self, rows, counts, detail::no_functor{}, to, options);
}

}  // namespace meshax

#pragma once

// How sharding passes through a map: from the specs of its arguments to those of its results.

#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/core/axis_algebra.hpp>
#include <meshax/map/arguments.hpp>

namespace meshax::detail {

/// One spelling for each way to cut a dimension.
template <class Entry>
struct normal_entry {
  using type = std::conditional_t<axis_count<axis_list_of<Entry>> == 0, none, axis_list_of<Entry>>;
};
template <class Axis>
  requires(axis_tag<Axis>)
struct normal_entry<axes<Axis>> {
  using type = Axis;
};
template <axis_tag Axis>
struct normal_entry<Axis> {
  using type = Axis;
};
template <class... Over>
struct normal_entry<ragged<Over...>> {
  using type = ragged<Over...>;
};

/// The entry of dimension D, or void if there is no such dimension.
template <class Spec, int D>
struct entry_at {
  using type = void;
};
template <class... Entries, int D>
  requires(D >= 0 && D < static_cast<int>(sizeof...(Entries)))
struct entry_at<spec<Entries...>, D> {
  using type = typename normal_entry<std::tuple_element_t<D, std::tuple<Entries...>>>::type;
};

template <class X>
struct spec_of {
  using type = spec<>;
};
template <sharded_argument X>
struct spec_of<X> {
  using type = typename X::spec_type;
};

template <class Argument, int Level>
using entry_at_level =
    typename entry_at<typename spec_of<typename Argument::type>::type, Argument::dims_type::of_level(Level)>::type;

template <class... Entries>
struct first_entry {
  using type = none;
};
template <class First, class... Rest>
struct first_entry<First, Rest...> {
  using type = std::conditional_t<std::is_void_v<First>, typename first_entry<Rest...>::type, First>;
};

template <int Level, class... Arguments>
using level_entry = typename first_entry<entry_at_level<Arguments, Level>...>::type;

/// The spec of an array whose mapped dimensions are cut as `Batch` cuts the levels, and whose others are whole.
template <class Batch, class Dims, class Dimensions>
struct mapped_spec_of;
template <class Batch, class Dims, int... D>
struct mapped_spec_of<Batch, Dims, std::integer_sequence<int, D...>> {
  using type = spec<typename first_entry<typename entry_at<Batch, Dims::level_of(D)>::type>::type...>;
};

template <class Batch, class Dims, int Rank>
using mapped_spec = typename mapped_spec_of<Batch, Dims, std::make_integer_sequence<int, Rank>>::type;

template <class... A, class... B>
constexpr bool same_cuts(spec<A...> /*a*/, spec<B...> /*b*/) {
  return (std::is_same_v<typename normal_entry<A>::type, typename normal_entry<B>::type> && ...);
}

template <class Batch, class Argument>
constexpr bool check_sharding() {
  using X = typename Argument::type;
  if constexpr (sharded_argument<X>) {
    constexpr bool agrees =
        same_cuts(typename X::spec_type{}, mapped_spec<Batch, typename Argument::dims_type, Argument::rank>{});
    static_assert(agrees,
                  "meshax: the arguments are sharded in ways that conflict: mapped dimensions must be cut alike, and "
                  "all others must be whole; move one with reshard, or give one that every element shares "
                  "mx::broadcast in in_axes");
    return agrees;
  } else if constexpr (index_argument<X>) {
    constexpr bool regular = !is_ragged<typename entry_at<Batch, Argument::dims_type::level_of(0)>::type>;
    static_assert(regular, "meshax: iota cannot be cut like a ragged array; map over the blocks in a shard_map body");
    return regular;
  } else {
    constexpr bool whole = Argument::dims_type::count == 0 && !block_argument<X>;
    static_assert(whole, "meshax: beside a sharded array, every mapped argument must be one too; use shard, or pmap");
    return whole;
  }
}

}  // namespace meshax::detail

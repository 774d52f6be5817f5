#pragma once

// What the types of a map's arguments say: which are arrays, and which of their dimensions each level maps.

#include <algorithm>
#include <array>
#include <cstddef>
#include <type_traits>

#include <meshax/core/mistake.hpp>
#include <meshax/core/tree/leaves.hpp>
#include <meshax/map/iota.hpp>
#include <meshax/map/operand.hpp>

namespace meshax::detail {

template <class X>
concept data_pointer = std::is_pointer_v<X> && std::is_object_v<std::remove_pointer_t<X>>;

/// An argument as an mdspan. A pointer's extent means nothing.
template <class X>
auto source_view(X& x) {
  using bare = std::remove_const_t<X>;
  if constexpr (data_pointer<bare>) {
    return view<std::remove_pointer_t<bare>, 1>(x, 0);
  } else if constexpr (is_std_array<bare> || std::is_array_v<bare>) {
    using T = std::remove_reference_t<decltype(x[0])>;
    return cuda::std::mdspan<T, cuda::std::extents<index_t, sizeof(X) / sizeof(T)>>(std::data(x));
  } else if constexpr (block_argument<bare>) {
    return unnoted_view(x);
  } else {
    return as_view(x);
  }
}

// A struct for the same reason as `viewed`.
template <class X>
struct source_viewed {
  using type = decltype(source_view(std::declval<X&>()));
};

template <class X>
using source_view_of = typename source_viewed<X>::type;

template <class X>
concept memory_argument = viewable<X> || std::is_array_v<X> || data_pointer<std::remove_const_t<X>>;

/// -1 for an argument that is no array.
template <class X>
constexpr int argument_rank() {
  if constexpr (sharded_argument<X>) {
    return X::rank;
  } else if constexpr (index_argument<X>) {
    return 1;
  } else if constexpr (memory_argument<X>) {
    return source_view_of<X>::rank();
  } else {
    return -1;
  }
}

/// Entry `position` of `count`. One entry for all passes over the arguments that have no dimension.
template <template <int...> class Axes, int... D>
constexpr int axis_entry(Axes<D...> /*entries*/, std::size_t position, std::size_t count, int rank) {
  const int entries[] = {D..., 0};
  if (sizeof...(D) == count) return entries[position];
  return rank <= 0 ? broadcast : entries[0];
}

template <template <int...> class Axes, int... D>
constexpr bool has_entries_for(Axes<D...> /*entries*/, std::size_t count) {
  return sizeof...(D) <= 1 || sizeof...(D) == count;
}

/// Each level counts among the dimensions that the outer ones left. One that does not exist comes out as `Rank` or
/// more.
template <int Rank, class Dims, int... Entries>
struct resolve_dims {
  using type = Dims;
};
template <int Rank, int... D, int Entry, int... Rest>
struct resolve_dims<Rank, mapped_dims<D...>, Entry, Rest...> {
  static constexpr int k = Entry < 0 ? Entry + Rank - mapped_dims<D...>::count : Entry;
  static constexpr int d = Entry == broadcast ? broadcast : k < 0 ? max_rank : mapped_dims<D...>::kept(k);
  using type = typename resolve_dims<Rank, mapped_dims<D..., d>, Rest...>::type;
};

template <class In, class Out>
struct level {
  using in = In;
  using out = Out;
};

template <class... Levels>
struct nest {
  static constexpr int depth = sizeof...(Levels);

  template <int Rank, std::size_t I, std::size_t Count>
  using input_dims =
      typename resolve_dims<Rank, mapped_dims<>, axis_entry(typename Levels::in{}, I, Count, Rank)...>::type;

  template <int Rank, std::size_t I, std::size_t Count>
  using output_dims =
      typename resolve_dims<Rank, mapped_dims<>, axis_entry(typename Levels::out{}, I, Count, Rank)...>::type;

  template <std::size_t Inputs>
  static constexpr bool fits_inputs = (has_entries_for(typename Levels::in{}, Inputs) && ...);
  template <std::size_t Outputs>
  static constexpr bool fits_outputs = (has_entries_for(typename Levels::out{}, Outputs) && ...);
};

/// An argument, with the dimensions that are mapped in it.
template <class X, class Dims, bool Output>
struct mapped_argument {
  using type = std::remove_const_t<X>;
  using dims_type = Dims;
  static constexpr int rank = argument_rank<X>();
  static constexpr bool is_array = rank >= 0 && !index_argument<X> && !(data_pointer<type> && Dims::count == 0);
  static constexpr bool is_output = Output;

  X& value;

  /// The extent of a level where the type has it, else dynamic_extent.
  static constexpr std::size_t static_extent(int level) {
    if constexpr (is_array && !sharded_argument<type>) {
      if (Dims::of_level(level) != broadcast) return source_view_of<X>::static_extent(Dims::of_level(level));
    }
    return cuda::std::dynamic_extent;
  }

  static constexpr bool check() {
    static_assert(!unfinished<type>, "meshax: an async collective gives a pending; pass the result of its wait()");
    constexpr bool exists = Dims::within(0, rank) && (!Output || Dims::count == Dims::depth);
    static_assert(exists || Output,
                  "meshax: an argument lacks the dimension that is to be mapped; give it mx::broadcast in in_axes");
    static_assert(exists || !Output,
                  "meshax: an output needs a dimension for each map, at the place that out_axes names");
    if constexpr (exists && index_argument<X>) {
      constexpr bool mapped = Dims::count == 1 && !Output;
      static_assert(mapped, "meshax: iota is an input that a map runs over; it cannot be broadcast or written");
      return mapped;
    } else if constexpr (exists && is_array && !sharded_argument<type>) {
      using values = source_view_of<X>;
      constexpr bool plain = std::is_pointer_v<typename values::data_handle_type> &&
                             std::is_same_v<typename values::reference, typename values::element_type&> &&
                             values::is_always_strided();
      constexpr bool writable = !Output || !std::is_const_v<typename values::element_type>;
      static_assert(plain, "meshax: a mapped mdspan needs a strided layout and the default accessor");
      static_assert(
          writable,
          "meshax: the memory given to into() is const, as a body's inputs are; give writable memory, such as "
          "empty_like(block) or an array that shard_map got as into(array)");
      return plain && writable;
    } else {
      return exists && !unfinished<type>;
    }
  }
};

template <class Nest, std::size_t... I, class... X>
auto map_inputs(std::index_sequence<I...> /*positions*/, const X&... inputs) {
  return make_bundle(
      mapped_argument<const X, typename Nest::template input_dims<argument_rank<const X>(), I, sizeof...(I)>, false>{
          inputs}...);
}

template <class Nest, std::size_t... I, class... X>
auto map_outputs(std::index_sequence<I...> /*positions*/, X&... outputs) {
  static_assert(Nest::template fits_outputs<sizeof...(I)> || sizeof...(I) == 0,
                "meshax: out_axes needs one entry for each result, or one for all");
  return make_bundle(
      mapped_argument<X, typename Nest::template output_dims<argument_rank<X>(), I, sizeof...(I)>, true>{outputs}...);
}

template <std::size_t OneSize, std::size_t OtherSize>
constexpr bool check_mapped_sizes() {
  if constexpr (OtherSize != cuda::std::dynamic_extent) {
    static_assert(OneSize == OtherSize,
                  "meshax: the mapped sizes differ; the template arguments here are the two sizes");
    return OneSize == OtherSize;
  } else {
    return true;
  }
}

template <int Level, class... Arguments>
constexpr bool check_static_sizes() {
  if constexpr (Level < 0) {
    return true;
  } else {
    [[maybe_unused]] constexpr std::size_t least =
        std::min({cuda::std::dynamic_extent, Arguments::static_extent(Level)...});
    return (check_mapped_sizes<least, Arguments::static_extent(Level)>() && ...) &&
           check_static_sizes<Level - 1, Arguments...>();
  }
}

template <class Nest, class... Arguments>
constexpr bool check_arguments() {
  constexpr bool counted = Nest::template fits_inputs<(0 + ... + (Arguments::is_output ? 0 : 1))>;
  static_assert(counted, "meshax: in_axes needs one entry for each input, or one for all");
  if constexpr (!counted) {  // NOLINT(bugprone-branch-clone): each check runs only if the one before it passed
    return false;
  } else if constexpr ((Arguments::check() && ...)) {
    return check_static_sizes<Nest::depth - 1, Arguments...>();
  } else {
    return false;
  }
}

}  // namespace meshax::detail

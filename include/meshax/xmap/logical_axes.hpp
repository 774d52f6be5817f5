#pragma once

// Logical axes: how a caller names and schedules them, and the lists of them that values carry.

#include <cstddef>
#include <type_traits>
#include <utility>

#include <meshax/core/mesh_shape.hpp>
#include <meshax/map/mapped_spec.hpp>
#include <meshax/simd/instruction_set.hpp>

namespace meshax {

/// A logical axis for each dimension of an array, or `none` for a dimension that stays positional.
template <class... Dimensions>
  requires((axis_tag<Dimensions> || std::is_same_v<Dimensions, none>) && ...)
struct named {};

/// One `named<...>` for each input of an xmap.
template <class... Arrays>
struct in_names {};

/// One `named<...>` for each output of an xmap.
template <class... Arrays>
struct out_names {};

/// In a schedule: the logical axis is cut over these mesh axes, or over none.
template <axis_tag Name, axis_selection... Over>
struct on_mesh {};

/// In a schedule: a device loops over its part of the logical axis, `size` indices at a time. Zero means all at once.
template <axis_tag Name>
struct in_chunks {
  index_t size = 0;
};

/// In a schedule: neighbouring SIMD lanes or GPU threads take neighbouring indices of this logical axis.
template <axis_tag Name>
struct on_lanes {};

namespace detail {

/// Positional dimension K, counted from the last, which is how values of different ranks line up.
template <int K>
struct positional : axis_base {
  static constexpr int from_last = K;
};

template <class Axis>
concept is_positional = requires { Axis::from_last; };

/// The length of the list if the axis is not in it.
template <class Axis, class List>
inline constexpr int place_of = position_of<Axis>(List{});

/// A nest has at least one level.
template <class List>
inline constexpr int depth_of = axis_count<List> == 0 ? 1 : axis_count<List>;

template <class Axis, class List>
inline constexpr bool is_last = place_of<Axis, List> == axis_count<List> - 1;

template <class A, class B>
inline constexpr bool same_last = false;
template <class... A, class B>
// NOLINTNEXTLINE(misc-redundant-expression)
inline constexpr bool same_last<axes<A...>, B> = ((is_last<A, axes<A...>> && is_last<A, B>) || ...);

template <class A, class B>
struct join_lists;
template <class... A, class... B>
struct join_lists<axes<A...>, axes<B...>> {
  using type = axes<A..., B...>;
};

template <class A, class B>
using joined = typename join_lists<A, B>::type;

/// The axes of both, in the order of a list that has them all if there is one.
template <class A, class... Rest>
struct merge_lists {
  using type = A;
};
template <class A, class B, class... Rest>
struct merge_lists<A, B, Rest...>
    : merge_lists<std::conditional_t<is_subset<A, B> && !is_subset<B, A>, B, joined<A, without_axes<B, A>>>, Rest...> {
};

template <class... Lists>
using merged = typename merge_lists<axes<>, Lists...>::type;

template <class List>
struct names_among;
template <class... A>
struct names_among<axes<A...>> {
  using type = axis_list_of<std::conditional_t<is_positional<A>, none, A>...>;
};

/// The list without its positional dimensions.
template <class List>
using names_in = typename names_among<List>::type;

template <class List>
inline constexpr int positional_rank =
    axis_count<List> - axis_count<names_in<List>>;  // NOLINT(misc-redundant-expression)

template <int Rank, class... Last>
struct positional_list : positional_list<Rank - 1, Last..., positional<Rank - 1>> {};
template <class... All>
struct positional_list<0, All...> {
  using type = axes<All...>;
};

template <int Rank>
using positionals = typename positional_list<Rank>::type;

template <class Named>
struct dimension_list {
  using type = axes<>;
};
template <class First, class... Rest>
struct dimension_list<named<First, Rest...>> {
  using rest = typename dimension_list<named<Rest...>>::type;
  static constexpr int number = positional_rank<rest>;
  using type = joined<axes<std::conditional_t<axis_tag<First>, First, positional<number>>>, rest>;
};

/// An axis for each dimension of a `named<...>`.
template <class Named>
using axes_of_named = typename dimension_list<Named>::type;

inline namespace MESHAX_SIMD_NAMESPACE {

/// What the code that evaluates expressions depends on. It leaves out the mesh, so that schedules share that code.
/// Its namespace keeps that code apart from the code for another instruction set.
template <class Platform, class Lanes>
struct target {
  using platform_type = Platform;

  /// The order of the loops over a list of axes.
  template <class List>
  using order = std::conditional_t<is_subset<Lanes, List>, joined<without_axes<List, Lanes>, Lanes>, List>;
};

}  // namespace MESHAX_SIMD_NAMESPACE

template <class A, class B>
inline constexpr bool same_axes = is_subset<A, B> && is_subset<B, A>;  // NOLINT(misc-redundant-expression)

template <class A, class B>
using common_axes = without_axes<A, without_axes<A, B>>;

/// What is known of an xmap's schedule at compile time. `Cuts` and `Lengths` are specs with an entry for each of
/// `Names`. On blocks, collectives may also name `MeshAxes`, and `Lengths` has the mesh axes along which the number of
/// a name's indices may differ.
template <class Target, class Names, class Cuts, class MeshAxes = axes<>, class Lengths = spec<>>
struct rules {
  using target_type = Target;
  using names = Names;
  using mesh_axes = MeshAxes;

  template <class Spec, class Axis>
  using entry_of = typename first_entry<typename entry_at<Spec, position_of<Axis>(Names{})>::type>::type;

  template <class Axis>
  using cut_of = entry_of<Cuts, Axis>;

  template <class Spec, class... A>
  static spec<entry_of<Spec, A>...> entries_for(axes<A...>);

  template <class List>
  using spec_of = decltype(entries_for<Cuts>(List{}));

  template <class List>
  using lengths_vary = axis_set<decltype(entries_for<Lengths>(List{}))>;

  /// The two kinds of axis in a collective's list.
  template <class List>
  using logical_in = without_axes<List, MeshAxes>;
  template <class List>
  using mesh_in = common_axes<List, MeshAxes>;

  template <class List>
  static constexpr bool check_bound() {
    constexpr bool bound = is_subset<names_in<List>, Names>;
    static_assert(bound,
                  "meshax: unbound axis name: no input of this xmap has it; add it to an input's named<...>, or, to "
                  "name a mesh axis in a collective, call the map in a shard_map body as map(device, blocks...)");
    return bound;
  }

  /// For axes that act as one line of indices, with the first as the major one.
  template <class List>
  static constexpr bool check_line() {
    constexpr bool line = axis_count<List> > 0 && all_distinct<List> && axis_count<logical_in<List>> <= 1 &&
                          std::is_same_v<List, joined<mesh_in<List>, logical_in<List>>>;
    if constexpr (check_bound<logical_in<List>>()) {
      static_assert(line, "meshax: name one logical axis here, after any mesh axes, as in <batch> or <data, batch>");
      return line;
    } else {
      return false;
    }
  }

  /// Whether one value can have all these axes.
  template <class List>
  static constexpr bool check_together() {
    constexpr bool apart = all_distinct<spec_of<List>>;
    static_assert(apart,
                  "meshax: two axes of one value are on the same mesh axis; schedule one of them on another mesh axis, "
                  "or on none");
    static_assert(axis_count<List> <= max_rank, "meshax: a value has at most 8 named and positional axes");
    return apart && axis_count<List> <= max_rank;
  }
};

}  // namespace detail
}  // namespace meshax

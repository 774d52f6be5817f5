#pragma once

// From an xmap's options and its inputs' sharding to its schedule.

#include <array>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <meshax/array/sharded_array.hpp>
#include <meshax/xmap/scope.hpp>

namespace meshax {

/// What an xmap does with one logical axis.
struct axis_plan {
  std::string name;
  index_t size = 0;
  std::vector<std::string> mesh_axes;
  int devices = 1;
  index_t chunk_elements = 0;  ///< the most indices in one pass of a device
  index_t chunks = 0;          ///< on the busiest device
  bool on_lanes = false;
};

/// What explain says of an xmap.
struct schedule_explanation {
  std::vector<axis_plan> axes;
  std::uint64_t bytes_from_host = 0;  ///< by pmap, from the host to this process's devices
};

MESHAX_INLINE std::string to_string(const schedule_explanation& schedule);

namespace detail {

/// What one option says, with void for what it leaves open.
template <class Option>
struct option_traits {};

template <class Name, class Cut = void, class Lanes = none>
struct says {
  using name = Name;
  using lanes = Lanes;
  template <class Axis>
  using cut_of = std::conditional_t<std::is_same_v<Axis, Name>, Cut, void>;
};
template <class Name, class... Over>
struct option_traits<on_mesh<Name, Over...>> : says<Name, typename normal_entry<axis_list_of<Over...>>::type> {};
template <class Name>
struct option_traits<in_chunks<Name>> : says<Name> {};
template <class Name>
struct option_traits<on_lanes<Name>> : says<Name, void, Name> {};

/// An input: its type, which is an array's or a block's, and an axis for each dimension.
template <class Array, class Axes>
struct named_input {
  template <class Axis>
  using entry = typename entry_at<typename spec_of<Array>::type, position_of<Axis>(Axes{})>::type;
  template <class Axis>
  using cut_of = std::conditional_t<std::is_same_v<entry<Axis>, none>, void, entry<Axis>>;

  struct ragged_cuts {
    template <class Axis>
    using cut_of = std::conditional_t<is_ragged<entry<Axis>>, entry<Axis>, void>;
  };

  static constexpr bool check_shape() {
    constexpr bool ranked = Array::rank == axis_count<Axes>;
    constexpr bool once = all_distinct<names_in<Axes>>;
    static_assert(ranked, "meshax: named<...> needs one entry for each dimension, with none for a positional one");
    static_assert(once, "meshax: an array names the same axis twice");
    return ranked && once;
  }

  /// A whole dimension will do, because each device can take its own part.
  template <class Rules, class... A>
  static constexpr bool check_cuts(axes<A...> /*list*/) {
    constexpr bool fits =
        ((std::is_void_v<cut_of<A>> || std::is_same_v<cut_of<A>, typename Rules::template cut_of<A>>) && ...);
    static_assert(fits,
                  "meshax: an input is sharded in a way that conflicts with the schedule or another input; move it "
                  "with reshard");
    if constexpr (fits) {
      return Rules::template check_together<Axes>();
    } else {
      return false;
    }
  }
};

/// `Sources` are the ragged inputs, the options and then all inputs. The first that cuts a name decides.
template <class... Sources>
struct cut_sources {
  template <class Axis>
  using cut_of = typename first_entry<typename Sources::template cut_of<Axis>...>::type;

  template <class... A>
  static spec<cut_of<A>...> cuts(axes<A...>);
};

/// A scope finds an axis by its text.
template <class... Names>
constexpr bool check_spelling(axes<Names...> /*list*/) {
  constexpr bool apart = distinct_names<Names...>;
  static_assert(apart, "meshax: two logical axes have the same name; give each its own text in axis<...>");
  return apart;
}

template <class Option>
using cut_in = typename option_traits<Option>::template cut_of<typename option_traits<Option>::name>;

/// A ragged input decides the lengths of the parts, and must lie on the mesh axes that the option names.
template <class Rules, class Option>
inline constexpr bool is_followed = true;
template <class Rules, class Name, class... Over>
inline constexpr bool is_followed<Rules, on_mesh<Name, Over...>> =
    std::is_same_v<axis_list_of<Over...>, axis_list_of<typename Rules::template cut_of<Name>>>;

template <class Rules, class... Options>
constexpr bool check_options() {
  constexpr bool one_lane = axis_count<axis_list_of<typename option_traits<Options>::lanes...>> <= 1;
  constexpr bool once =
      all_distinct<std::conditional_t<std::is_void_v<cut_in<Options>>, none, typename option_traits<Options>::name>...>;
  static_assert(one_lane, "meshax: a schedule has at most one on_lanes");
  static_assert(once, "meshax: a schedule has at most one on_mesh for a name; list all its mesh axes in that one");
  if constexpr (one_lane && once && check_spelling(typename Rules::names{}) &&
                Rules::template check_bound<axes<typename option_traits<Options>::name...>>()) {
    constexpr bool followed = (is_followed<Rules, Options> && ...);
    static_assert(followed, "meshax: a ragged input lies on other mesh axes than on_mesh names; move it with reshard");
    return followed;
  } else {
    return false;
  }
}

template <class Name, class Option>
void take_chunk([[maybe_unused]] logical_axis& axis, [[maybe_unused]] const Option& option) {
  if constexpr (std::is_same_v<Option, in_chunks<Name>>) {
    require(option.size >= 0, "xmap: axis ", axis.name, " cannot be in chunks of ", option.size);
    axis.chunk = option.size;
  }
}

template <class Rules, class MeshAxes, class Name, class... Options>
logical_axis schedule_axis(const Options&... options) {
  logical_axis axis{Name::name(), lower_axes<typename Rules::template cut_of<Name>, MeshAxes>(), Name::static_size};
  (take_chunk<Name>(axis, options), ...);
  return axis;
}

template <class Names, class Array, class... A>
void note_extents(std::span<logical_axis> all, const Array& array, [[maybe_unused]] int position, axes<A...> /*list*/) {
  const int places[] = {place_of<A, Names>..., 0};
  for (int d = 0; d < axis_count<axes<A...>>; ++d) {
    if (places[d] == axis_count<Names>) continue;
    all[places[d]].note(array.extent(d), position);
    if constexpr (ragged_dimensions<typename spec_of<Array>::type> != 0) {
      const placement& where = access::state(array).placed();
      if (!where.cut().ragged[d]) continue;
      std::vector<index_t> starts{0};
      for (int b = 0; b < where.cut().blocks(d); ++b) starts.push_back(where.span_of(d, b).stop);
      all[places[d]].note_starts(std::move(starts), position);
    }
  }
}

template <class Rules, class MeshAxes, class... Names, class... Options>
std::array<logical_axis, sizeof...(Names)> schedule_axes(axes<Names...> /*list*/,
                                                         [[maybe_unused]] const std::tuple<Options...>& options) {
  return {std::apply(schedule_axis<Rules, MeshAxes, Names, Options...>, options)...};
}

/// The place among `Names` of the axis on lanes, or -1.
template <class Names, class... Options>
inline constexpr int place_on_lanes = (-1 + ... +
                                       (std::is_same_v<typename option_traits<Options>::lanes, none>
                                            ? 0
                                            : 1 + place_of<typename option_traits<Options>::name, Names>));

template <class... MeshAxes>
schedule_explanation explain_schedule(std::span<const logical_axis> all, const mesh_shape& shape, int on_lanes,
                                      axes<MeshAxes...> /*mesh*/) {
  const std::array<std::string_view, sizeof...(MeshAxes)> mesh_names{MeshAxes::name()...};
  schedule_explanation schedule;
  for (const logical_axis& axis : all) {
    axis_plan plan{std::string(axis.name), axis.extent, {}, shape.size(axis.over)};
    for (int i = 0; i < axis.over.count; ++i) plan.mesh_axes.emplace_back(mesh_names.at(axis.over.at[i]));
    index_t held = 0;
    for (int i = 0; i < plan.devices; ++i) held = greater(held, axis.part(plan.devices, i).size());
    plan.chunk_elements = axis.chunk == 0 ? held : lesser(axis.chunk, held);
    plan.chunks = held == 0 ? 0 : ceil_div(held, plan.chunk_elements);
    plan.on_lanes = std::ssize(schedule.axes) == on_lanes;
    schedule.axes.push_back(std::move(plan));
  }
  return schedule;
}

}  // namespace detail

/// `on_mesh`, `in_chunks` or `on_lanes`.
template <class T>
concept schedule_option = requires { typename detail::option_traits<T>::name; };

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/xmap/impl/schedule.ipp>
#endif

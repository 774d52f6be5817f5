#pragma once

// One call of an xmap: a shard_map whose body turns blocks into named values, and named values into blocks.

#include <array>
#include <tuple>
#include <type_traits>

#include <meshax/xmap/named_value.hpp>
#include <meshax/xmap/schedule.hpp>

namespace meshax::detail {

/// Where this device's part begins in a dimension of an input's block.
template <class Input, class Axis>
index_t start_in_block([[maybe_unused]] const xmap_scope& scope) {
  if constexpr (!is_positional<Axis> && std::is_void_v<typename Input::template cut_of<Axis>>) {
    return scope.held(scope.axis<Axis>()).start;
  } else {
    return 0;
  }
}

template <class Rules, class Array, class... A>
auto input_value(const xmap_scope& scope, const block_state& values, axes<A...> /*list*/) {
  using list = axes<A...>;
  using node = stored_node<typename Array::value_type, list>;
  dims extents{positional_rank<list>};
  const bool is_position[] = {is_positional<A>..., false};
  for (int d = 0, k = extents.rank; d < axis_count<list>; ++d) {
    if (is_position[d]) extents[--k] = values.shape[d];
  }
  return xmap_value<Rules, node>{&scope, extents,
                                 node(values, {-start_in_block<named_input<Array, list>, A>(scope)...})};
}

template <class Rules, class Axes, class Result>
constexpr bool check_named_output() {
  if constexpr (!named_value<Result>) {
    static_assert(named_value<Result>, "meshax: an xmap body returns a named value, or a std::tuple of them");
    return false;
  } else if constexpr (Rules::template check_bound<Axes>()) {
    constexpr bool reduced = is_subset<names_in<typename Result::axes_type>, Axes>;
    constexpr bool ranked = positional_rank<Axes> == Result::rank && all_distinct<names_in<Axes>>;
    static_assert(reduced,
                  "meshax: the result still has an axis that the output omits; name it in out_names, or remove it "
                  "with psum, pmean, pmax, pmin or all_gather");
    static_assert(
        ranked || !reduced,
        "meshax: an output names each axis once, and has one none for each positional dimension of its result");
    if constexpr (reduced && ranked) {
      return Rules::template check_together<Axes>();
    } else {
      return false;
    }
  } else {
    return false;
  }
}

template <class Axes, class Value>
auto output_block(const Value& value) {
  using rules_type = typename Value::rules_type;
  constexpr std::size_t rank = axis_count<Axes>;
  return access::make<block<typename Value::value_type, rank, axis_set<typename rules_type::template spec_of<Axes>>,
                            typename rules_type::target_type::platform_type>>(value.template stored_as<Axes>().memory);
}

template <class Axes, class Value, class Block>
auto write_output(const Value& value, const Block& target, std::span<const block_state* const> others) {
  using node = stored_node<typename Block::value_type, Axes>;
  const block_state& memory = access::state(target);
  const box_for<Axes> part = value.template whole_box<Axes>();
  require(memory.shape == node::shape_for(part), "xmap: a result's block of shape ", node::shape_for(part),
          " does not fit the block of shape ", memory.shape, " of the array given to into()");
  for (const block_state* other : others) {
    require(other == &memory || !overlap(*other, memory), "xmap: the array given to into() overlaps another argument");
  }
  write_node<typename Value::rules_type::target_type>(*value.scope, value.node, node(memory, {}), part);
}

template <class Result>
auto as_tuple(Result result) {
  if constexpr (tuple_like<Result>) {
    return result;
  } else {
    return std::tuple<Result>(std::move(result));
  }
}

/// `Outs` is an out_names, or something else with these members.
template <class Outs>
struct output_names : Outs {};
template <class... Named>
struct output_names<out_names<Named...>> {
  static constexpr bool fits(std::size_t results) { return results == sizeof...(Named); }
  template <class Result, std::size_t R, std::size_t Count>
  using axes_for = axes_of_named<std::tuple_element_t<R, std::tuple<Named...>>>;
};

inline namespace MESHAX_SIMD_NAMESPACE {

template <class Options, class... Inputs>
struct xmap_call;

template <class... Options, class... Arrays, class... Axes>
struct xmap_call<std::tuple<Options...>, named_input<Arrays, Axes>...> {
  using mesh_type = typename std::tuple_element_t<0, std::tuple<Arrays...>>::mesh_type;
  using names = merged<names_in<Axes>...>;
  using lanes = axis_list_of<typename option_traits<Options>::lanes...>;
  using rules_type =
      rules<target<typename mesh_type::platform_type, lanes>, names,
            decltype(cut_sources<option_traits<Options>..., named_input<Arrays, Axes>...>::cuts(names{}))>;
  using schedule_type = std::array<logical_axis, axis_count<names>>;

  static constexpr bool check() {
    if constexpr (check_options<rules_type, mesh_type, Options...>()) {
      return (named_input<Arrays, Axes>::template check_cuts<rules_type>(Axes{}) && ...);
    } else {
      return false;
    }
  }

  template <class... Names>
  static schedule_type schedule(axes<Names...> /*list*/, [[maybe_unused]] const std::tuple<Options...>& options,
                                const Arrays&... arrays) {
    schedule_type all{std::apply(schedule_axis<rules_type, mesh_type, Names, Options...>, options)...};
    int position = 0;
    (note_extents<names>(all, arrays, position++, Axes{}), ...);
    return all;
  }

  static schedule_explanation explain(const std::tuple<Options...>& options, const Arrays&... arrays) {
    const mesh_type on = first_mesh(arrays...);
    const int on_lanes = (-1 + ... +
                          (std::is_same_v<typename option_traits<Options>::lanes, none>
                               ? 0
                               : 1 + place_of<typename option_traits<Options>::name, names>));
    return explain_schedule(schedule(names{}, options, arrays...), access::state(on).shape, on_lanes,
                            typename mesh_type::axes_type{});
  }

  template <class Array>
  using input_block = block_of<const typename Array::value_type, typename Array::spec_type, mesh_type>;

  template <class Body>
  static auto run_body(const Body& body, const xmap_scope& scope, const input_block<Arrays>&... blocks) {
    return as_tuple(body(input_value<rules_type, Arrays>(scope, access::state(blocks), Axes{})...));
  }

  template <class Outs, class Body, class... Targets>
  static auto run(const Body& body, const std::tuple<Options...>& options, const Arrays&... arrays,
                  const Targets&... targets) {
    using results = decltype(run_body(body, std::declval<xmap_scope>(), std::declval<input_block<Arrays>>()...));
    constexpr std::size_t count = std::tuple_size_v<results>;
    constexpr bool counted =
        output_names<Outs>::fits(count) && (sizeof...(Targets) == 0 || sizeof...(Targets) == count);
    static_assert(counted, "meshax: give xmap one named<...> in out_names, and one into() or none, for each result");
    if constexpr (counted) {
      return run_for<output_names<Outs>, results>(std::make_index_sequence<count>{}, body,
                                                  schedule(names{}, options, arrays...), arrays..., targets...);
    }
  }

  template <class Outs, class Results, std::size_t R>
  using output_axes = typename Outs::template axes_for<std::tuple_element_t<R, Results>, R, std::tuple_size_v<Results>>;

  template <class Outs, class Results, std::size_t R>
  using output_spec = typename rules_type::template spec_of<output_axes<Outs, Results, R>>;

  template <class Outs, class Results, std::size_t... R, class Body, class... Targets>
  static auto run_for(std::index_sequence<R...> /*each*/, const Body& body, const schedule_type& all,
                      const Arrays&... arrays, const into_argument<Targets>&... targets) {
    if constexpr (!(check_named_output<rules_type, output_axes<Outs, Results, R>, std::tuple_element_t<R, Results>>() &&
                    ...)) {
      return;
    } else if constexpr (sizeof...(Targets) == 0) {
      const auto on_device = [&](const device<mesh_type>& self, const input_block<Arrays>&... blocks) {
        const xmap_scope scope{access::state(self), all};
        const Results results = run_body(body, scope, blocks...);
        return std::tuple{output_block<output_axes<Outs, Results, R>>(std::get<R>(results))...};
      };
      return shard_map_to<!std::is_empty_v<Body>>(std::tuple<output_spec<Outs, Results, R>...>{}, first_mesh(arrays...),
                                                  on_device, arrays...);
    } else {
      static_assert((same_cuts(typename Targets::spec_type{}, output_spec<Outs, Results, R>{}) && ...),
                    "meshax: the array given to into() is not sharded as the schedule shards that output; reshard it");
      const auto on_device =
          [&](const device<mesh_type>& self, const input_block<Arrays>&... blocks,
              const block_of<typename Targets::element_type, typename Targets::spec_type, mesh_type>&... outs) {
            const xmap_scope scope{access::state(self), all};
            const Results results = run_body(body, scope, blocks...);
            const block_state* const memory[] = {&access::state(blocks)..., &access::state(outs)...};
            (write_output<output_axes<Outs, Results, R>>(std::get<R>(results), outs, memory), ...);
          };
      shard_map_to<!std::is_empty_v<Body>>(std::tuple<>{}, first_mesh(arrays...), on_device, arrays..., targets...);
    }
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail

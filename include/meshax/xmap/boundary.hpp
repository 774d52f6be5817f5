#pragma once

// From blocks to the named values of a body, and from its results back to blocks.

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

/// Memory as a node, with the index `start` at its first element.
template <class T, class Axes>
stored_node<T, Axes> node_over(const block_state& values, const nest_index<depth_of<Axes>>& start) {
  return {values, start};
}

/// Only blocks are strided, and their indices start at zero.
template <class T, class Axes>
simple_node<leaf<T, Axes, false>, Axes> node_over(const strided_state& values,
                                                  const nest_index<depth_of<Axes>>& /*start*/) {
  leaf<T, Axes, false> slice{reinterpret_cast<T*>(values.data), 0, {}};
  for (int d = 0; d < axis_count<Axes>; ++d) slice.strides[d] = values.strides[d] / index_t{sizeof(T)};
  return {slice};
}

template <class Rules, class Array, class Varying, class State, class... A>
auto input_value(const xmap_scope& scope, const State& values, axes<A...> /*list*/) {
  using list = axes<A...>;
  dims extents{positional_rank<list>};
  const bool is_position[] = {is_positional<A>..., false};
  for (int d = 0, k = extents.rank; d < axis_count<list>; ++d) {
    if (is_position[d]) extents[--k] = values.shape[d];
  }
  auto node =
      node_over<typename Array::value_type, list>(values, {-start_in_block<named_input<Array, list>, A>(scope)...});
  return xmap_value<Rules, decltype(node), Varying>{&scope, extents, std::move(node)};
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
using output_block_of = block<typename Value::value_type, axis_count<Axes>,
                              axis_set<typename Value::rules_type::template spec_of<Axes>, varying_over<Value, Axes>>,
                              typename Value::rules_type::target_type::platform_type>;

template <class Axes, class Value>
auto output_block(const Value& value) {
  return access::make<output_block_of<Axes, Value>>(value.template stored_as<Axes>().memory);
}

/// Whether `values` shares memory with another of `all`.
template <class State, class... States>
bool overlaps_another(const State& values, const std::tuple<States&...>& all) {
  const auto meets = [&](const auto& other) {
    return address_of(&other) != address_of(&values) && overlap(other, values);
  };
  return std::apply([&](const auto&... each) { return (meets(each) || ...); }, all);
}

/// `arguments` has the states of all inputs and outputs.
template <class Axes, class Value, class Block, class Arguments>
auto write_output(const Value& value, const Block& target, const Arguments& arguments) {
  using T = typename Block::value_type;
  const auto& memory = access::state(target);
  const box_for<Axes> part = value.template whole_box<Axes>();
  const dims shape = stored_node<T, Axes>::shape_for(part);
  require(memory.shape == shape, "xmap: a result's block of shape ", shape, " does not fit the block of shape ",
          memory.shape, " of the array given to into()");
  require(!overlaps_another(memory, arguments), "xmap: the array given to into() overlaps another argument");
  write_value<typename Value::rules_type::target_type>(*value.scope, value.node, node_over<T, Axes>(memory, {}).values,
                                                       part);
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

template <class Outs, class Results, std::size_t R>
using output_axes = typename Outs::template axes_for<std::tuple_element_t<R, Results>, R, std::tuple_size_v<Results>>;

template <class Rules, class Outs, class Results, std::size_t... R>
constexpr bool check_named_outputs(std::index_sequence<R...> /*each*/) {
  return (check_named_output<Rules, output_axes<Outs, Results, R>, std::tuple_element_t<R, Results>>() && ...);
}

template <class Rules, class Outs, class Results, std::size_t Targets>
constexpr bool check_results() {
  constexpr std::size_t count = std::tuple_size_v<Results>;
  constexpr bool counted = Outs::fits(count) && (Targets == 0 || Targets == count);
  static_assert(counted, "meshax: give xmap one named<...> in out_names, and one into() or none, for each result");
  if constexpr (counted) {
    return check_named_outputs<Rules, Outs, Results>(std::make_index_sequence<count>{});
  } else {
    return false;
  }
}

}  // namespace meshax::detail

#pragma once

// One call of an xmap on arrays: a shard_map whose body turns blocks into named values, and named values into blocks.

#include <array>
#include <tuple>
#include <type_traits>

#include <meshax/xmap/boundary.hpp>

namespace meshax::detail {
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
            decltype(cut_sources<typename named_input<Arrays, Axes>::ragged_cuts..., option_traits<Options>...,
                                 named_input<Arrays, Axes>...>::cuts(names{}))>;
  using schedule_type = std::array<logical_axis, axis_count<names>>;

  static constexpr bool check() {
    if constexpr (check_options<rules_type, Options...>()) {
      return (named_input<Arrays, Axes>::template check_cuts<rules_type>(Axes{}) && ...);
    } else {
      return false;
    }
  }

  static schedule_type schedule(const std::tuple<Options...>& options, const Arrays&... arrays) {
    schedule_type all = schedule_axes<rules_type, typename mesh_type::axes_type>(names{}, options);
    int position = 0;
    (note_extents<names>(all, arrays, position++, Axes{}), ...);
    return all;
  }

  static schedule_explanation explain(const std::tuple<Options...>& options, const Arrays&... arrays) {
    const mesh_type on = first_mesh(arrays...);
    return explain_schedule(schedule(options, arrays...), access::state(on).shape, place_on_lanes<names, Options...>,
                            typename mesh_type::axes_type{});
  }

  template <class Array>
  using input_block = block_of<const typename Array::value_type, typename Array::spec_type, mesh_type>;

  template <class Body>
  static auto run_body(const Body& body, const xmap_scope& scope, const input_block<Arrays>&... blocks) {
    return as_tuple(body(input_value<rules_type, Arrays, axes<>>(scope, access::state(blocks), Axes{})...));
  }

  template <class Outs, class Body, class... Targets>
  static auto run(const Body& body, const std::tuple<Options...>& options, const Arrays&... arrays,
                  const Targets&... targets) {
    using results = decltype(run_body(body, std::declval<xmap_scope>(), std::declval<input_block<Arrays>>()...));
    if constexpr (check_results<rules_type, output_names<Outs>, results, sizeof...(Targets)>()) {
      return run_for<output_names<Outs>, results>(std::make_index_sequence<std::tuple_size_v<results>>{}, body,
                                                  schedule(options, arrays...), arrays..., targets...);
    }
  }

  template <class Outs, class Results, std::size_t R>
  using output_spec = typename rules_type::template spec_of<output_axes<Outs, Results, R>>;

  template <class Outs, class Results, std::size_t... R, class Body, class... Targets>
  static auto run_for(std::index_sequence<R...> /*each*/, const Body& body, const schedule_type& all,
                      const Arrays&... arrays, const into_argument<Targets>&... targets) {
    if constexpr (sizeof...(Targets) == 0) {
      const auto on_device = [&](const device<mesh_type>& self, const input_block<Arrays>&... blocks) {
        const xmap_scope scope{access::state(self).context.backend(), &access::state(self), all};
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
            const xmap_scope scope{access::state(self).context.backend(), &access::state(self), all};
            const Results results = run_body(body, scope, blocks...);
            const auto memory = std::tie(access::state(blocks)..., access::state(outs)...);
            (write_output<output_axes<Outs, Results, R>>(std::get<R>(results), outs, memory), ...);
          };
      shard_map_to<!std::is_empty_v<Body>>(std::tuple<>{}, first_mesh(arrays...), on_device, arrays..., targets...);
    }
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail

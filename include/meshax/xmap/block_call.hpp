#pragma once

// One call of an xmap on blocks. Its logical axes lie within the device, and its values carry the mesh axes along which
// they may differ, as blocks do.

#include <array>
#include <tuple>
#include <type_traits>

#include <meshax/array/block_use.hpp>
#include <meshax/xmap/boundary.hpp>

namespace meshax::detail {

/// Those of `Start` that are in every set. `void` stands for an input that says nothing.
template <class Start, class... Sets>
struct common_to : std::type_identity<Start> {};
template <class Start, class First, class... Rest>
struct common_to<Start, First, Rest...>
    : common_to<common_axes<Start, std::conditional_t<std::is_void_v<First>, Start, First>>, Rest...> {};

inline namespace MESHAX_SIMD_NAMESPACE {

template <class Options, class MeshAxes, class... Inputs>
struct xmap_block_call;

template <class... Options, class MeshAxes, class... Blocks, class... Axes>
struct xmap_block_call<std::tuple<Options...>, MeshAxes, named_input<Blocks, Axes>...> {
  using platform_type = typename std::tuple_element_t<0, std::tuple<Blocks...>>::platform_type;
  using names = merged<names_in<Axes>...>;

  /// The inputs agree on an axis's length, so it differs only where all that have it do.
  template <class Name>
  using length_varies =
      typename common_to<axis_set<typename Blocks::varying_type...>,
                         std::conditional_t<has_axis<Name, Axes>, typename Blocks::varying_type, void>...>::type;
  template <class... A>
  static spec<length_varies<A>...> lengths(axes<A...>);

  using rules_type = rules<target<platform_type, axis_list_of<typename option_traits<Options>::lanes...>>, names,
                           spec<>, MeshAxes, decltype(lengths(names{}))>;
  using schedule_type = std::array<logical_axis, axis_count<names>>;

  static constexpr bool check() {
    constexpr bool local = (std::is_void_v<cut_in<Options>> && ...);
    constexpr bool apart = axis_count<common_axes<names, MeshAxes>> == 0;
    static_assert(local,
                  "meshax: blocks are already cut, so their schedule takes no on_mesh; name the mesh axis in the "
                  "collective, as in psum<batch, data>(value)");
    static_assert(apart, "meshax: a mesh axis cannot name a block's dimension; declare a logical axis for it");
    if constexpr (local && apart) {
      return check_options<rules_type, Options...>() && (rules_type::template check_together<Axes>() && ...);
    } else {
      return false;
    }
  }

  static schedule_type schedule(const std::tuple<Options...>& options, const Blocks&... blocks) {
    schedule_type all = schedule_axes<rules_type, MeshAxes>(names{}, options);
    int position = 0;
    (note_extents<names>(all, blocks, position++, Axes{}), ...);
    return all;
  }

  static schedule_explanation explain(const std::tuple<Options...>& options, const Blocks&... blocks) {
    return explain_schedule(schedule(options, blocks...), {}, place_on_lanes<names, Options...>, MeshAxes{});
  }

  template <class Body>
  static auto run_body(const Body& body, const xmap_scope& scope, const Blocks&... blocks) {
    return as_tuple(
        body(input_value<rules_type, Blocks, typename Blocks::varying_type>(scope, access::state(blocks), Axes{})...));
  }

  template <class Outs, class Body, class... Targets>
  static auto run(const device_state* self, const Body& body, const std::tuple<Options...>& options,
                  const Blocks&... blocks, const into_argument<Targets>&... targets) {
    using results = decltype(run_body(body, std::declval<xmap_scope>(), blocks...));
    if constexpr (check_results<rules_type, output_names<Outs>, results, sizeof...(Targets)>()) {
      const auto memory = std::tie(access::state(blocks)..., access::state(targets.target)...);
      const auto& backend = self != nullptr ? self->context.backend() : std::get<0>(memory).backend;
      require(backend != nullptr && ((access::state(blocks).backend == backend) && ...) &&
                  ((access::state(targets.target).backend == backend) && ...),
              "xmap: the blocks belong to different devices, or one was moved from");
      (begin_read("xmap", access::state(blocks)), ...);
      (begin_write("xmap", access::state(targets.target)), ...);
      const schedule_type all = schedule(options, blocks...);
      const xmap_scope scope{backend, self, all};
      return give<output_names<Outs>>(std::make_index_sequence<std::tuple_size_v<results>>{},
                                      run_body(body, scope, blocks...), memory, targets.target...);
    }
  }

  template <class List, class Value, class Target>
  static constexpr bool check_output_target() {
    constexpr bool fits = !std::is_const_v<typename Target::element_type> && Target::rank == axis_count<List>;
    constexpr bool varies = is_subset<varying_over<Value, List>, typename Target::varying_type>;
    static_assert(fits, "meshax: the block given to into() must be writable, with a dimension for each of its names");
    static_assert(varies,
                  "meshax: the block given to into() claims a replication that the result lacks; give one that varies "
                  "along the same axes");
    return fits && varies;
  }

  template <class Outs, std::size_t... R, class Results, class Memory, class... Targets>
  static auto give(std::index_sequence<R...> /*each*/, const Results& results, const Memory& memory,
                   const Targets&... targets) {
    if constexpr (sizeof...(Targets) == 0) {
      std::tuple blocks{output_block<output_axes<Outs, Results, R>>(std::get<R>(results))...};
      // A result is the caller's to write, so it shares memory with no input and no other result.
      const auto all = std::tuple_cat(memory, std::tie(access::state(std::get<R>(blocks))...));
      for (block_state* result : {&access::state(std::get<R>(blocks))...}) {
        if (overlaps_another(*result, all)) *result = clone(*result);
      }
      if constexpr (sizeof...(R) == 1) {
        return std::get<0>(std::move(blocks));
      } else {
        return blocks;
      }
    } else if constexpr ((check_output_target<output_axes<Outs, Results, R>, std::tuple_element_t<R, Results>,
                                              Targets>() &&
                          ...)) {
      (write_output<output_axes<Outs, Results, R>>(std::get<R>(results), targets, memory), ...);
    }
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail

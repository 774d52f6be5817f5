#pragma once

// pmap puts host arguments on a mesh, and leaves the rest to vmap.

#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/array/shard.hpp>
#include <meshax/map/vmap_sharded.hpp>

namespace meshax {
namespace detail {

template <class Option>
using axes_of_option = std::conditional_t<axis_selection<Option>, Option, none>;

/// The mesh axes among pmap's template arguments, as a spec entry.
template <class... Options>
using entry_of_options = typename normal_entry<axis_list_of<axes_of_option<Options>...>>::type;

/// The spec of a batch that only the outermost of `Depth` levels cuts.
template <class Over, int Depth>
using outer_batch = mapped_spec<spec<Over>, mapped_dims<0>, Depth>;

struct same_index {
  MESHAX_HOST_DEVICE index_t operator()(index_t i) const { return i; }
};

template <class... Leaves>
constexpr bool check_spread(type_list<Leaves...> /*leaves*/) {
  constexpr bool flat = !((memory_tree<Leaves> || array_tree<Leaves> || block_tree<Leaves>) || ...);
  static_assert(flat,
                "meshax: pmap takes tuples and structs of arrays, but no std::vector or map of them; give it one array "
                "whose first dimension is the batch, or map each with tree_map(pmap<data>(mesh, f), container)");
  return flat;
}

inline namespace MESHAX_SIMD_NAMESPACE {

/// An array on the mesh for host memory or for iota; anything else as it is.
template <class Spec, class Mesh, class X>
decltype(auto) place(const Mesh& on, const X& argument) {
  if constexpr (sharded_argument<X>) {
    static_assert(same_cuts(typename X::spec_type{}, Spec{}),
                  "meshax: an argument of pmap is sharded in another way than pmap spreads it; move it with reshard");
    require(argument.mesh() == on, "pmap: an argument lies on another mesh; move it with reshard");
    return argument;
  } else if constexpr (index_argument<X>) {
    auto indices = unwritten_array<index_t, Spec>(on, shape_of(argument));
    vmap(same_index{})(argument, into(indices));
    return indices;
  } else if constexpr (viewable<const X> || std::is_array_v<X>) {
    if constexpr (check_host_memory<X>()) return shard<Spec>(on, source_view(argument));
  } else {
    static_assert(!data_pointer<X>, "meshax: pmap cannot place a raw pointer; wrap it in a view");
    return argument;
  }
}

/// What pmap returns.
template <class Mesh, class Over, class Map>
struct spread_function {
  using explained_by = typename Map::explained_by;
  using nest_type = typename Map::nest_type;
  using batch_type = outer_batch<Over, nest_type::depth>;

  static constexpr bool takes_trees = requires(const Map& given) { given.function; };

  Mesh on;
  Map map;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call<false>(arguments...);
  }

  template <class... Arguments>
  auto explain(const Arguments&... arguments) const {
    return call<true>(arguments...);
  }

  template <bool Explain, class... Arguments>
  auto call(const Arguments&... arguments) const {
    if constexpr (!(check_spread(typename argument_leaves<Arguments>::types{}) && ...)) {
      return;
    } else if constexpr ((argument_leaves<Arguments>::entered || ...) && !takes_trees) {
      static_assert(never<Arguments...>,
                    "meshax: a map with axis names takes no container of arrays; pass each as an argument");
    } else if constexpr ((argument_leaves<Arguments>::entered || ...)) {
      const auto again = [&]<class... Levels, class F>(nest<Levels...> /*levels*/, const F& f, const auto&... leaves) {
        using on_leaves = spread_function<Mesh, Over, mapped_function<F, Levels...>>;
        return on_leaves{on, {f, map.known}}.template call<Explain>(leaves...);
      };
      return with_leaves(again, nest_type{}, map.function, arguments...);
    } else {
      return with_placed<Explain>(std::index_sequence_for<Arguments...>{}, arguments...);
    }
  }

 private:
  template <class X, std::size_t I, std::size_t Inputs>
  using input_spec =
      mapped_spec<batch_type, typename nest_type::template input_dims<argument_rank<const X>(), I, Inputs>,
                  greater(0, argument_rank<const X>())>;

  /// An array with the blocks' shapes and no memory, which is all that explain reads.
  template <class T, class Spec>
  auto outline(const dims& shape, std::uint64_t& bytes) const {
    array_state state(access::state(on), sharding_on<Spec>(on));
    const placement& where = state.known.emplace(state.cut, shape);
    for (int i = 0; i < on.local_size(); ++i) {
      state.locals[i] = {state.devices().local(i).backend(), nullptr, nullptr, where.box_of(on.first_local() + i).shape,
                         sizeof(T)};
      bytes += state.locals[i].bytes();
    }
    return access::make<sharded_array<T, Spec, Mesh>>(std::move(state));
  }

  template <bool Explain, std::size_t I, std::size_t Inputs, class X>
  decltype(auto) placed(const X& argument, [[maybe_unused]] std::uint64_t& bytes) const {
    if constexpr (is_into<X>) {
      static_assert(mesh_array<decltype(argument.target)>,
                    "meshax: pmap writes only into a sharded_array; fetch its result with to_host");
      return argument;
    } else if constexpr (Explain && (viewable<const X> || std::is_array_v<X>)) {
      using T = typename source_view_of<const X>::value_type;
      return outline<T, input_spec<X, I, Inputs>>(shape_of(source_view(argument)), bytes);
    } else if constexpr (Explain && index_argument<X>) {
      std::uint64_t not_from_host = 0;
      return outline<index_t, input_spec<X, I, Inputs>>(shape_of(argument), not_from_host);
    } else {
      return place<input_spec<X, I, Inputs>>(on, argument);
    }
  }

  template <bool Explain, std::size_t... I, class... Arguments>
  auto with_placed(std::index_sequence<I...> /*positions*/, const Arguments&... arguments) const {
    constexpr std::size_t inputs = (0 + ... + (is_into<Arguments> ? 0 : 1));
    static_assert(((is_into<Arguments> || argument_rank<const Arguments>() > 0) || ...),
                  "meshax: pmap needs an array to spread");
    std::uint64_t bytes = 0;
    if constexpr (Explain) {
      explained_by plan = map.explain(placed<true, I, inputs>(arguments, bytes)...);
      plan.bytes_from_host = bytes;
      return plan;
    } else {
      return map(placed<false, I, inputs>(arguments, bytes)...);
    }
  }
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace detail

inline namespace MESHAX_SIMD_NAMESPACE {

/// Returns a vmap whose batch, of any size, is spread over the mesh axes among `Options`; the others are in_axes and
/// out_axes. Host arrays are copied to the devices, which blocks: mapped ones in blocks, and broadcast ones whole.
/// Sharded arrays must already lie that way. Results stay sharded.
template <class... Options, device_mesh Mesh, std::move_constructible F>
  requires((axis_selection<Options> || map_axes<Options>) && ...)
auto pmap(const Mesh& on, F function, const map_options& options = {}) {
  using over = detail::entry_of_options<Options...>;
  static_assert(!std::is_same_v<over, none>, "meshax: name the mesh axes to spread over: pmap<data>(mesh, f)");
  if constexpr (detail::check_axes<over, typename Mesh::axes_type>()) {
    auto map = detail::add_level<detail::level_of_options<Options...>>(std::move(function), detail::batch_of(options));
    return detail::spread_function<Mesh, over, decltype(map)>{on, std::move(map)};
  }
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax

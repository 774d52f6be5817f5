#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/map/pmap.hpp>
#include <meshax/xmap/apply.hpp>
#include <meshax/xmap/argmax.hpp>
#include <meshax/xmap/block_call.hpp>
#include <meshax/xmap/call.hpp>
#include <meshax/xmap/exchanges.hpp>
#include <meshax/xmap/reductions.hpp>
#include <meshax/xmap/scan.hpp>

namespace meshax {
namespace detail {
inline namespace MESHAX_SIMD_NAMESPACE {

template <class Ins, class Outs, class Body, class... Options>
struct xmap_function;

/// What xmap returns.
template <class... Named, class Outs, class Body, class... Options>
struct xmap_function<in_names<Named...>, Outs, Body, Options...> {
  using explained_by = schedule_explanation;

  Body body;
  std::tuple<Options...> options;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return split<false>(arguments...);
  }

  template <class... Arguments>
  auto explain(const Arguments&... arguments) const {
    return split<true>(arguments...);
  }

 private:
  template <bool Explain, class Mesh, class... Arguments>
  auto split(const device<Mesh>& self, const Arguments&... arguments) const {
    return split_for<Explain, true, typename Mesh::axes_type>(&access::state(self), arguments...);
  }

  template <bool Explain, class... Arguments>
  auto split(const Arguments&... arguments) const {
    return split_for<Explain, (block_argument<Arguments> || ...), axes<>>(nullptr, arguments...);
  }

  template <bool OnBlocks, class X>
  static constexpr bool is_input = OnBlocks ? block_argument<X> : mesh_array<X>;

  template <bool OnBlocks, class X>
  static constexpr bool is_output() {
    if constexpr (is_into<X>) {
      return is_input<OnBlocks, std::remove_cvref_t<decltype(X::target)>>;
    } else {
      return false;
    }
  }

  template <bool Explain, bool OnBlocks, class MeshAxes, class... Arguments>
  auto split_for(const device_state* self, const Arguments&... arguments) const {
    constexpr std::size_t inputs = sizeof...(Named);
    constexpr bool is_array[] = {is_input<OnBlocks, Arguments>..., false};
    constexpr bool nested = (named_value<Arguments> || ...);
    constexpr bool fits = inputs > 0 &&
                          std::find(is_array, is_array + sizeof...(Arguments), false) == is_array + inputs &&
                          inputs + (0 + ... + (is_output<OnBlocks, Arguments>() ? 1 : 0)) == sizeof...(Arguments);
    static_assert(!nested, "meshax: maps with axis names do not nest; give one xmap all the names");
    constexpr bool trees = ((array_tree<Arguments> || block_tree<Arguments>) || ...);
    static_assert(!trees, "meshax: a map with axis names takes no container of arrays; pass each as an argument");
    static_assert(fits || nested || trees,
                  "meshax: give xmap one sharded_array for each entry of in_names, or in a shard_map body the device "
                  "and one block for each, then any into() outputs; let the body capture other values");
    if constexpr (fits) {
      return call<Explain, OnBlocks, MeshAxes>(self, std::tie(arguments...), std::make_index_sequence<inputs>{},
                                               std::make_index_sequence<sizeof...(Arguments) - inputs>{});
    }
  }

  template <class All, std::size_t I, class Dimensions>
  using input = named_input<std::remove_cvref_t<std::tuple_element_t<I, All>>, axes_of_named<Dimensions>>;

  template <bool Explain, bool OnBlocks, class MeshAxes, class All, std::size_t... I, std::size_t... O>
  auto call([[maybe_unused]] const device_state* self, const All& all, std::index_sequence<I...> /*inputs*/,
            std::index_sequence<O...> /*outputs*/) const {
    if constexpr ((input<All, I, Named>::check_shape() && ...)) {
      using call_type =
          std::conditional_t<OnBlocks, xmap_block_call<std::tuple<Options...>, MeshAxes, input<All, I, Named>...>,
                             xmap_call<std::tuple<Options...>, input<All, I, Named>...>>;
      if constexpr (!call_type::check()) {
        return;
      } else if constexpr (Explain) {
        return call_type::explain(options, std::get<I>(all)...);
      } else if constexpr (OnBlocks) {
        return call_type::template run<Outs>(self, body, options, std::get<I>(all)...,
                                             std::get<sizeof...(I) + O>(all)...);
      } else {
        return call_type::template run<Outs>(body, options, std::get<I>(all)..., std::get<sizeof...(I) + O>(all)...);
      }
    }
  }
};

template <template <class...> class Kind, class T>
inline constexpr bool is_a = false;
template <template <class...> class Kind, class... T>
inline constexpr bool is_a<Kind, Kind<T...>> = true;

/// `Name` for the dimension that is mapped, and none for the others.
template <class Name, class Dims, int... D>
named<std::conditional_t<Dims::level_of(D) == 0, Name, none>...> name_mapped(std::integer_sequence<int, D...>);

template <class Name, class Dims, int Rank>
using mapped_named = decltype(name_mapped<Name, Dims>(std::make_integer_sequence<int, Rank>{}));

template <class X>
inline constexpr bool is_device_argument = false;
template <class Mesh>
inline constexpr bool is_device_argument<device<Mesh>> = true;

/// An xmap of one axis, which takes in_axes and out_axes as a vmap does. `Places` is an on_mesh, or nothing.
template <class Name, class Level, class Body, class... Places>
struct one_axis_map {
  using explained_by = schedule_explanation;
  using nest_type = nest<Level>;

  Body body;
  index_t chunk;

  struct outputs {
    static constexpr bool fits(std::size_t results) { return has_entries_for(typename Level::out{}, results); }

    /// A result that is `broadcast` gets no dimension for the axis.
    template <class Result, std::size_t R, std::size_t Count>
    static constexpr int rank = Result::rank + (axis_entry(typename Level::out{}, R, Count, 1) == broadcast ? 0 : 1);

    template <class Result, std::size_t R, std::size_t Count>
    using axes_for =
        axes_of_named<mapped_named<Name, typename nest_type::template output_dims<rank<Result, R, Count>, R, Count>,
                                   rank<Result, R, Count>>>;
  };

  template <class All, std::size_t First, std::size_t I>
  static constexpr int input_rank = argument_rank<std::tuple_element_t<First + I, All>>();

  template <class All, std::size_t First, std::size_t... I>
  auto as_xmap(std::index_sequence<I...> /*inputs*/) const {
    static_assert(nest_type::template fits_inputs<sizeof...(I)>,
                  "meshax: in_axes needs one entry for each input, or one for all");
    using ins =
        in_names<mapped_named<Name, typename nest_type::template input_dims<input_rank<All, First, I>, I, sizeof...(I)>,
                              greater(0, input_rank<All, First, I>)>...>;
    return xmap_function<ins, outputs, const Body&, Places..., in_chunks<Name>>{body, {Places{}..., {chunk}}};
  }

  template <class... Arguments>
  auto as_xmap_for() const {
    constexpr std::size_t devices = (0 + ... + (is_device_argument<Arguments> ? 1 : 0));
    constexpr std::size_t inputs = (0 + ... + (is_into<Arguments> ? 0 : 1)) - devices;
    return as_xmap<std::tuple<Arguments...>, devices>(std::make_index_sequence<inputs>{});
  }

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return as_xmap_for<Arguments...>()(arguments...);
  }

  template <class... Arguments>
  auto explain(const Arguments&... arguments) const {
    return as_xmap_for<Arguments...>().explain(arguments...);
  }
};

template <class Named>
struct only_name {};
template <axis_tag Name>
struct only_name<named<Name>> {
  using type = Name;
};

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace detail

inline namespace MESHAX_SIMD_NAMESPACE {

/// Returns a function of sharded arrays that calls `body` once on each device, with a named value for each array, and
/// returns its results as arrays, or writes them into trailing `into(array)` arguments. The schedule changes how the
/// work is done, and not the answer. A name that it does not put on the mesh follows the inputs' sharding.
///
/// In a shard_map body, `map(device, blocks...)` returns blocks, and collectives may name mesh axes too.
template <class Ins, class Outs, std::move_constructible Body, schedule_option... Schedule>
  requires(detail::is_a<in_names, Ins> && detail::is_a<out_names, Outs>)
auto xmap(Body body, const Schedule&... schedule) {
  return detail::xmap_function<Ins, Outs, Body, Schedule...>{std::move(body), {schedule...}};
}

/// vmap with an axis name: `vmap<named<i>>(body)` is an xmap whose one logical axis, i, is the batch. A result whose
/// entry in out_axes is `broadcast` must not have that axis.
template <class Named, map_axes... Axes, std::move_constructible Body>
  requires requires { typename detail::only_name<Named>::type; }
auto vmap(Body body, const map_options& options = {}) {
  detail::require(options.size == -1, "vmap: with an axis name, the size comes from the arrays");
  return detail::one_axis_map<typename detail::only_name<Named>::type, detail::level_of_options<Axes...>, Body>{
      std::move(body), options.chunk_elements};
}

/// pmap with an axis name: `pmap<data, named<i>>(mesh, body)` is an xmap whose one logical axis, i, is the batch.
template <axis_selection Over, class Named, map_axes... Axes, device_mesh Mesh, std::move_constructible Body>
  requires requires { typename detail::only_name<Named>::type; }
auto pmap(const Mesh& on, Body body, const map_options& options = {}) {
  detail::require(options.size == -1, "pmap: with an axis name, the size comes from the arrays");
  using map = detail::one_axis_map<typename detail::only_name<Named>::type, detail::level_of_options<Axes...>, Body,
                                   on_mesh<typename detail::only_name<Named>::type, Over>>;
  return detail::spread_function<Mesh, detail::entry_of_options<Over>, map>{
      on, map{std::move(body), options.chunk_elements}};
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax

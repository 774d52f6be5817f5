#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/map/pmap.hpp>
#include <meshax/xmap/apply.hpp>
#include <meshax/xmap/call.hpp>
#include <meshax/xmap/exchanges.hpp>
#include <meshax/xmap/reductions.hpp>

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
  template <bool Explain, class... Arguments>
  auto split(const Arguments&... arguments) const {
    constexpr std::size_t inputs = sizeof...(Named);
    constexpr bool is_array[] = {mesh_array<Arguments>..., false};
    constexpr bool fits =
        inputs > 0 && std::find(is_array, is_array + sizeof...(Arguments), false) == is_array + inputs &&
        inputs + (0 + ... + (is_into<Arguments> && is_on_mesh<Arguments> ? 1 : 0)) == sizeof...(Arguments);
    static_assert(fits,
                  "meshax: give xmap one sharded_array for each entry of in_names, then any into() arrays; let the "
                  "body capture other values");
    if constexpr (fits) {
      return call<Explain>(std::tie(arguments...), std::make_index_sequence<inputs>{},
                           std::make_index_sequence<sizeof...(Arguments) - inputs>{});
    }
  }

  template <class All, std::size_t I, class Dimensions>
  using input = named_input<std::remove_cvref_t<std::tuple_element_t<I, All>>, axes_of_named<Dimensions>>;

  template <bool Explain, class All, std::size_t... I, std::size_t... O>
  auto call(const All& all, std::index_sequence<I...> /*inputs*/, std::index_sequence<O...> /*outputs*/) const {
    if constexpr ((input<All, I, Named>::check_shape() && ...)) {
      using call_type = xmap_call<std::tuple<Options...>, input<All, I, Named>...>;
      if constexpr (!call_type::check()) {
        return;
      } else if constexpr (Explain) {
        return call_type::explain(options, std::get<I>(all)...);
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

/// Stands in for a vmap under pmap, and runs an xmap of one axis.
template <class Name, class Over, class Level, class Body>
struct one_axis_map {
  using explained_by = schedule_explanation;
  using nest_type = nest<Level>;

  Body body;
  index_t chunk;

  struct outputs {
    static constexpr bool fits(std::size_t results) { return has_entries_for(typename Level::out{}, results); }
    template <class Result, std::size_t R, std::size_t Count>
    using axes_for = axes_of_named<
        mapped_named<Name, typename nest_type::template output_dims<Result::rank + 1, R, Count>, Result::rank + 1>>;
  };

  template <class All, std::size_t... I>
  auto as_xmap(std::index_sequence<I...> /*inputs*/) const {
    using ins = in_names<mapped_named<
        Name, typename nest_type::template input_dims<argument_rank<std::tuple_element_t<I, All>>(), I, sizeof...(I)>,
        greater(0, argument_rank<std::tuple_element_t<I, All>>())>...>;
    return xmap_function<ins, outputs, const Body&, on_mesh<Name, Over>, in_chunks<Name>>{body, {{}, {chunk}}};
  }

  template <class... Arguments>
  auto as_xmap_for() const {
    return as_xmap<std::tuple<Arguments...>>(std::make_index_sequence<(0 + ... + (is_into<Arguments> ? 0 : 1))>{});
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
template <class Ins, class Outs, std::move_constructible Body, schedule_option... Schedule>
  requires(detail::is_a<in_names, Ins> && detail::is_a<out_names, Outs>)
auto xmap(Body body, const Schedule&... schedule) {
  return detail::xmap_function<Ins, Outs, Body, Schedule...>{std::move(body), {schedule...}};
}

/// pmap with an axis name: `pmap<data, named<i>>(mesh, body)` is an xmap whose one logical axis, i, is the batch.
template <axis_selection Over, class Named, map_axes... Axes, device_mesh Mesh, std::move_constructible Body>
  requires requires { typename detail::only_name<Named>::type; }
auto pmap(const Mesh& on, Body body, const map_options& options = {}) {
  detail::require(options.size == -1, "pmap: with an axis name, the size comes from the arrays");
  using map =
      detail::one_axis_map<typename detail::only_name<Named>::type, Over, detail::level_of_options<Axes...>, Body>;
  return detail::spread_function<Mesh, detail::entry_of_options<Over>, map>{
      on, map{std::move(body), options.chunk_elements}};
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax

#pragma once

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/core/into.hpp>
#include <meshax/map/local_map.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax {
namespace detail {
inline namespace MESHAX_SIMD_NAMESPACE {

// A site is where a call runs. It has `run<Nest>(f, batch, inputs, outputs)` and `explain` with the same parameters.

template <class Executor>
struct local_site {
  Executor executor;

  template <class Nest, class F, class Inputs, class Outputs>
  auto run(const F& f, const batch<Nest::depth>& known, const Inputs& inputs, const Outputs& outputs) const {
    return map_locally<Nest>(executor, for_side<Executor::on_host>(f), known, inputs, outputs);
  }

  template <class Nest, class F, class Inputs, class Outputs>
  explanation explain(const F& f, const batch<Nest::depth>& known, const Inputs& inputs, const Outputs& outputs) const {
    return explain_locally<Executor::on_host>(for_side<Executor::on_host>(f), known, inputs, outputs);
  }
};

/// The sites for blocks and for sharded arrays, in vmap_sharded.hpp.
template <class... Arguments>
struct mesh_sites;

template <class... Arguments, class... Stream>
auto pick_site(std::tuple<Stream...> stream, [[maybe_unused]] const Arguments&... arguments) {
  if constexpr (((sharded_argument<typename Arguments::type> || block_argument<typename Arguments::type>) || ...)) {
    static_assert(sizeof...(Stream) == 0, "meshax: blocks and sharded arrays run on their own streams; give none");
    return mesh_sites<Arguments...>::pick(arguments...);
  } else if constexpr (sizeof...(Stream) == 1) {
    using executor = typename executor_of<Stream...>::type;
    return local_site<executor>{executor(std::get<0>(stream))};
  } else {
    constexpr bool on_gpu = ((space_of<typename Arguments::type>() == memory_space::device) || ...);
    using executor = typename default_executor<on_gpu ? memory_space::device : memory_space::host>::type;
    if constexpr (on_gpu) {
      return local_site<executor>{executor::inherited_from(arguments.value...)};
    } else {
      return local_site<executor>{executor()};
    }
  }
}

template <bool Explain, class Nest, class F, class... Ins, class... Outs, class Stream>
auto map_at_site(const F& f, const batch<Nest::depth>& known, const bundle<Ins...>& inputs,
                 const bundle<Outs...>& outputs, const Stream& stream) {
  if constexpr (check_arguments<Nest, typename Ins::type..., typename Outs::type...>()) {
    const auto site = pick_site(stream, item_in<Ins>(inputs)..., item_in<Outs>(outputs)...);
    if constexpr (Explain) {
      return site.template explain<Nest>(f, known, inputs, outputs);
    } else {
      return site.template run<Nest>(f, known, inputs, outputs);
    }
  }
}

template <bool Explain, class Nest, class F, class All, std::size_t... I, std::size_t... O, std::size_t... S>
auto map_in_parts(const F& f, const batch<Nest::depth>& known, [[maybe_unused]] const All& all,
                  std::index_sequence<I...> inputs, std::index_sequence<O...> outputs,
                  std::index_sequence<S...> /*stream*/) {
  return map_at_site<Explain, Nest>(f, known, map_inputs<Nest>(inputs, std::get<I>(all)...),
                                    map_outputs<Nest>(outputs, std::get<sizeof...(I) + O>(all).target...),
                                    std::make_tuple(std::get<sizeof...(I) + sizeof...(O) + S>(all)...));
}

/// Runs or explains a call, whose arguments are inputs, then outputs, then at most one stream.
template <bool Explain, class Nest, class F, class... Arguments>
auto call_map(const F& f, const batch<Nest::depth>& known, const Arguments&... arguments) {
  constexpr std::size_t outputs = (0 + ... + (is_into<Arguments> ? 1 : 0));
  constexpr std::size_t streams = (0 + ... + (stream_argument<Arguments> ? 1 : 0));
  constexpr int parts[] = {0, (is_into<Arguments> ? 1 : stream_argument<Arguments> ? 2 : 0)...};
  constexpr bool ordered = streams <= 1 && std::is_sorted(parts, parts + sizeof...(Arguments) + 1);
  constexpr bool known_streams = ((stream_argument<Arguments> || !resembles_stream<Arguments>) && ...);
  static_assert(known_streams,
                "meshax: a stream of the wrong type; pass a cudaStream_t or a cuda::stream_ref itself, in a file that "
                "is compiled as CUDA, or pass none to run on the host");
  static_assert(ordered || !known_streams,
                "meshax: give a map its inputs, then its into() outputs, then at most one stream: a cudaStream_t, a "
                "cuda::stream_ref or device.stream()");
  if constexpr (!ordered || !known_streams ||
                !(check_no_containers(typename argument_leaves<Arguments>::types{}) && ...)) {
    return;
  } else if constexpr ((argument_leaves<Arguments>::entered || ...)) {
    const auto again = [&]<class Levels>(Levels /*levels*/, const auto& function, const auto&... leaves) {
      return call_map<Explain, Levels>(function, known, leaves...);
    };
    return with_leaves(again, Nest{}, f, arguments...);
  } else {
    return map_in_parts<Explain, Nest>(f, known, std::tie(arguments...),
                                       std::make_index_sequence<sizeof...(Arguments) - outputs - streams>{},
                                       std::make_index_sequence<outputs>{}, std::make_index_sequence<streams>{});
  }
}

/// What vmap returns.
template <class F, class... Levels>
struct mapped_function {
  using explained_by = explanation;
  using nest_type = nest<Levels...>;

  F function;
  batch<sizeof...(Levels)> known;

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call_map<false, nest_type>(function, known, arguments...);
  }

  template <class... Arguments>
  auto explain(const Arguments&... arguments) const {
    return call_map<true, nest_type>(function, known, arguments...);
  }
};

template <class Level, class F>
mapped_function<F, Level> add_level(F function, const batch<1>& outer) {
  return {std::move(function), outer};
}

template <class Level, class F, class... Inner>
mapped_function<F, Level, Inner...> add_level(mapped_function<F, Inner...> inner, const batch<1>& outer) {
  batch<sizeof...(Inner) + 1> all{{outer.chunks.at[0]}, {outer.levels[0]}};
  std::copy_n(inner.known.chunks.at, sizeof...(Inner), all.chunks.at + 1);
  std::copy_n(inner.known.levels, sizeof...(Inner), all.levels + 1);
  return {std::move(inner.function), all};
}

}  // namespace MESHAX_SIMD_NAMESPACE

MESHAX_INLINE batch<1> batch_of(const map_options& options);

template <template <int...> class Kind, class T>
inline constexpr bool is_list_of = false;
template <template <int...> class Kind, int... D>
inline constexpr bool is_list_of<Kind, Kind<D...>> = true;

/// The first option that is a `Kind`, or an empty one.
template <template <int...> class Kind, class... Options>
struct option_of {
  using type = Kind<>;
};
template <template <int...> class Kind, class First, class... Rest>
struct option_of<Kind, First, Rest...> {
  using type = std::conditional_t<is_list_of<Kind, First>, First, typename option_of<Kind, Rest...>::type>;
};

template <class... Options>
using level_of_options =
    level<typename option_of<in_axes, Options...>::type, typename option_of<out_axes, Options...>::type>;

}  // namespace detail

/// `in_axes<...>` or `out_axes<...>`.
template <class T>
concept map_axes = detail::is_list_of<in_axes, T> || detail::is_list_of<out_axes, T>;

inline namespace MESHAX_SIMD_NAMESPACE {

/// Returns a function that calls `function` once for each element of a batch:
/// `vmap(f)(inputs..., into(outputs)..., stream)`. Without outputs it returns new arrays. It runs where its arguments
/// lie: on this thread, on a GPU's stream, or on each device's own block of a sharded array. No data moves, and on a
/// GPU it does not block. `function` may be another vmap. Arguments and results may be tuples and Hana structs
/// of arrays, of whose elements or slices the function takes and returns the same.
template <map_axes... Axes, std::move_constructible F>
auto vmap(F function, const map_options& options = {}) {
  return detail::add_level<detail::level_of_options<Axes...>>(std::move(function), detail::batch_of(options));
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/vmap.ipp>
#endif

#pragma once

// Calls the caller's function for one element, in whichever form it has: returning its results, or writing them.

#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/core/call_on.hpp>
#include <meshax/core/device_call.hpp>
#include <meshax/core/host_call.hpp>
#include <meshax/core/tree/regroup.hpp>
#include <meshax/map/operand.hpp>

namespace meshax::detail {

template <class F, class... Args>
concept gives_value = requires(const F& f) { requires !std::is_void_v<decltype(f(std::declval<Args>()...))>; };

template <class F, class... Args>
concept gives_nothing = requires(const F& f) { requires std::is_void_v<decltype(f(std::declval<Args>()...))>; };

template <class Slot, class Index>
using argument_of = decltype(std::declval<const typename Slot::type&>().at(std::declval<const Index&>()));

/// Whether the function returns its results, rather than take its outputs.
template <class F, class Ins, class Index, class... Group>
struct returns_results;
template <class F, class... Ins, class Index, class... Group>
struct returns_results<F, bundle<Ins...>, Index, Group...>
    : std::bool_constant<gives_value<F, Group..., argument_of<Ins, Index>...>> {};

/// A function's tuples and Hana structs are several results. A std::array is one value.
struct result_walk {
  template <class T>
  static constexpr bool enters() {
    return tree_node<T>::kind == node_kind::fixed && !is_std_array<T>;
  }
};

/// Whether each output takes a leaf of the result. One array may also take a struct whole.
template <class Result, class Index, class... Outs>
struct stores_leaves
    : std::bool_constant<tree_leaves<result_walk, Result>::entered &&
                         tree_leaves<result_walk, Result>::types::size == sizeof...(Outs) &&
                         !(std::is_same_v<std::remove_cvref_t<argument_of<Outs, Index>>, Result> && ...)> {};

template <class T, class Value>
MESHAX_DEVICE void store_on_device(T& out, const Value& value) {
  static_assert(!is_long_double<T>, "meshax: a GPU has no long double; use double");
  out = convert_on_device<T>(value);
}

MESHAX_PICKS_SIDE
template <bool OnHost, class Out, class Value>
MESHAX_HOST_DEVICE void store_result(Out&& out, const Value& value) {
  using T = std::remove_reference_t<Out>;
  constexpr bool fits = !any_mdspan<T> && std::is_constructible_v<T, const Value&>;
  static_assert(fits,
                "meshax: the function's result does not convert to an element of the output; to fill a slice, take it "
                "as the last parameter");
  if constexpr (fits && OnHost) {
    out = static_cast<T>(value);
  } else if constexpr (fits) {
    store_on_device(out, value);
  }
}

template <class Result, class... Outs, class Index>
MESHAX_DEVICE void store_tuple_on_device(const Result& result, const bundle<Outs...>& outs, const Index& index) {
#if defined(__NVCC__) && !defined(__CUDACC_RELAXED_CONSTEXPR__)
  static_assert(
      !requires { std::get<0>(result); },
      "meshax: std::pair, std::tuple and std::array are host code; return a cuda::std::tuple, or pass nvcc "
      "--expt-relaxed-constexpr");
#endif
  using std::get;
  (store_result<false>(item_in<Outs>(outs).at(index), get<Outs::position>(result)), ...);
}

MESHAX_PICKS_SIDE
template <bool OnHost, class Result, class... Outs, class Index>
MESHAX_HOST_DEVICE void store_results(const Result& result, const bundle<Outs...>& outs, const Index& index) {
  if constexpr (stores_leaves<Result, Index, Outs...>::value) {
    (store_result<OnHost>(item_in<Outs>(outs).at(index), leaf_at<OnHost, result_walk, Outs::position>(result)), ...);
  } else if constexpr (sizeof...(Outs) == 1) {
    (store_result<OnHost>(item_in<Outs>(outs).at(index), result), ...);
  } else if constexpr (requires { requires std::tuple_size<Result>::value == sizeof...(Outs); }) {
    if constexpr (OnHost) {
      using std::get;
      (store_result<true>(item_in<Outs>(outs).at(index), get<Outs::position>(result)), ...);
    } else {
      store_tuple_on_device(result, outs, index);
    }
  } else {
    static_assert(sizeof...(Outs) == 1, "meshax: the function must return a tuple with one value for each output");
  }
}

/// `group` is nothing, or the threads that share the element. The first of them stores what the function returns.
MESHAX_PICKS_SIDE
template <bool OnHost, class F, class... Ins, class... Outs, class Index, class... Group>
MESHAX_HOST_DEVICE auto run_element(const F& f, [[maybe_unused]] const bundle<Ins...>& ins,
                                    [[maybe_unused]] const bundle<Outs...>& outs, const Index& index,
                                    const Group&... group) {
  if constexpr (sizeof...(Outs) > 0 && gives_value<F, const Group&..., argument_of<Ins, Index>...>) {
    const auto result = call_on<OnHost>(f, group..., item_in<Ins>(ins).at(index)...);
    if (((group.rank() == 0) && ...)) store_results<OnHost>(result, outs, index);
  } else {
    constexpr bool writes = gives_nothing<F, const Group&..., argument_of<Ins, Index>..., argument_of<Outs, Index>...>;
    static_assert(writes,
                  "meshax: the function cannot take these arguments; it must be const, and either return its results "
                  "from f(inputs...) or return nothing from f(inputs..., outputs...)");
    if constexpr (writes)
      call_on<OnHost>(f, group..., item_in<Ins>(ins).at(index)..., item_in<Outs>(outs).at(index)...);
  }
}

}  // namespace meshax::detail

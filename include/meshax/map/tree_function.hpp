#pragma once

// Tuples and structs as a map's arguments. The map runs on their leaves, and the function gets them grouped again.

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/core/call_on.hpp>
#include <meshax/core/into.hpp>
#include <meshax/core/tree/regroup.hpp>
#include <meshax/map/arguments.hpp>
#include <meshax/map/element_function.hpp>
#include <meshax/runtime/executor.hpp>

namespace meshax::detail {

/// What makes a tuple or a struct more than one value. A std::array of numbers, or a pointer, does not.
struct mapped_leaves {
  template <class T>
  static constexpr bool has() {
    return sharded_argument<T> || block_argument<T> || index_argument<T> ||
           (memory_leaf<T> && (!element<T> || memory_reference<T>));
  }
};

/// A std::array is an array, even of views, unless it holds arrays of a mesh.
struct argument_walk {
  template <class T>
  static constexpr bool enters() {
    if constexpr (tree_node<T>::kind != node_kind::fixed) {
      return false;
    } else if constexpr (is_std_array<T>) {
      return array_tree<T> || block_tree<T>;
    } else {
      return holds_any<mapped_leaves, T>();
    }
  }
};

template <class Argument>
using argument_leaves = tree_leaves<argument_walk, typename without_into<Argument>::type>;

template <class... Leaves>
constexpr bool check_no_containers(type_list<Leaves...> /*leaves*/) {
  constexpr bool fixed = !((array_tree<Leaves> || block_tree<Leaves>) || ...);
  static_assert(fixed,
                "meshax: vmap takes tuples and structs of arrays, but no std::vector or map of them; map each "
                "array with tree_map(vmap(f), container)");
  return fixed;
}

/// Stands for an argument that is no tree.
struct one_leaf {};

template <class Ins, class Outs, class... Leaves>
struct argument_parts {
  static constexpr std::size_t inputs = leaves_below<argument_walk, Ins>::types::size;
  static constexpr std::size_t outputs = leaves_below<argument_walk, Outs>::types::size;
  static constexpr bool writes = sizeof...(Leaves) >= inputs + outputs;

  template <std::size_t... I>
  static type_list<typename slot<I, one_leaf>::type...> others(std::index_sequence<I...> /*each*/);

  using rest = decltype(others(std::make_index_sequence<sizeof...(Leaves) - inputs - (writes ? outputs : 0)>{}));
  using trees = typename concatenated<Ins, std::conditional_t<writes, Outs, type_list<>>, rest>::type;
  using type = typename regrouped_each<argument_walk, tuple_kind::cuda, trees, 0, type_list<Leaves...>, true>::type;
};

// The host's stand-in for a __device__ lambda is not const.
template <class F, class Parts>
struct regrouped_result {};
template <class F, class... Parts>
  requires requires(F& f) { f(std::declval<typename Parts::type>()...); }
struct regrouped_result<F, type_list<Parts...>> {
  using type = std::remove_cvref_t<decltype(std::declval<F&>()(std::declval<typename Parts::type>()...))>;
};

/// Takes the leaves of `Ins`, perhaps those of `Outs`, and any others, and calls the function with the trees.
template <bool OnHost, class F, class Ins, class Outs>
struct regrouping {
  const F& function;

  template <class... Leaves>
  typename regrouped_result<F, typename argument_parts<Ins, Outs, Leaves&&...>::type>::type operator()(
      Leaves&&... leaves) const {
    return call(typename argument_parts<Ins, Outs, Leaves&&...>::type{},
                bundle_of<Leaves&&...>{{static_cast<Leaves&&>(leaves)}...});
  }

  template <class... Parts, class Bundle>
  auto call(type_list<Parts...> /*parts*/, const Bundle& leaves) const {
    return call_on_host(function, Parts::make(leaves)...);
  }
};

template <class F, class Ins, class Outs>
struct regrouping<false, F, Ins, Outs> {
  F function;

  template <class... Leaves>
  MESHAX_DEVICE typename regrouped_result<F, typename argument_parts<Ins, Outs, Leaves&&...>::type>::type operator()(
      Leaves&&... leaves) const {
    return call(typename argument_parts<Ins, Outs, Leaves&&...>::type{},
                bundle_of<Leaves&&...>{{static_cast<Leaves&&>(leaves)}...});
  }

  template <class... Parts, class Bundle>
  MESHAX_DEVICE auto call(type_list<Parts...> /*parts*/, const Bundle& leaves) const {
    return call_on_device(function, Parts::make(leaves)...);
  }
};

/// The caller's own function.
template <class F>
struct called_function {
  using type = F;
};
template <bool OnHost, class F, class Ins, class Outs>
struct called_function<regrouping<OnHost, F, Ins, Outs>> {
  using type = F;
};

template <class F>
struct describer {
  const F& marked;

  template <class... Shapes>
  auto operator()(const Shapes&... shapes) const -> decltype(describe_results(marked, shapes...)) {
    return describe_results(marked, shapes...);
  }
};

template <class F, class Ins, class Outs, class Call, class... Shapes>
auto describe_results(const tree_function<F, Ins, Outs, Call>& f, const Shapes&... shapes)
    -> decltype(std::declval<regrouping<true, describer<F>, Ins, type_list<>>>()(shapes...)) {
  const describer<F> describe{f.marked};
  return regrouping<true, describer<F>, Ins, type_list<>>{describe}(shapes...);
}

/// The function as a CPU or a GPU calls it.
template <bool OnHost, class F>
const F& for_side(const F& f) {
  return f;  // NOLINT(bugprone-return-const-ref-from-parameter): used within the call's expression
}
template <bool OnHost, class F, class Ins, class Outs, class Call>
auto for_side(const tree_function<F, Ins, Outs, Call>& f) {
  constexpr function_kind kind = mark_of<F>::kind;
  constexpr bool on_host = OnHost || kind == function_kind::on_stream || kind == function_kind::batched;
  if constexpr (!on_host) check_device_function<unmarked_type<F>>();
  using group = std::conditional_t<kind == function_kind::cooperative, type_list<one_leaf>, type_list<>>;
  using call = regrouping<on_host, unmarked_type<F>, typename concatenated<group, Ins>::type, Outs>;
  return tree_function<F, Ins, Outs, call>{f.marked, call{f.call}};
}

template <class Entries>
struct as_in_axes;
template <class... Entries>
struct as_in_axes<type_list<Entries...>> {
  using type = in_axes<Entries::value...>;
};

template <int D, class Tree, class Leaves = typename tree_leaves<argument_walk, Tree>::types>
struct entries_of_leaves;
template <int D, class Tree, class... Leaves>
struct entries_of_leaves<D, Tree, type_list<Leaves...>> {
  using type = type_list<std::integral_constant<
      int, (std::is_same_v<Tree, one_leaf> || argument_rank<const Leaves>() > 0) ? D : broadcast>...>;
};

/// An entry for each input becomes one for each leaf. One entry is for all anyway.
template <class In, class Ins>
struct in_axes_of_leaves {
  using type = In;
};
template <int... D, class... Ins>
  requires(sizeof...(D) == sizeof...(Ins) && sizeof...(D) > 1)
struct in_axes_of_leaves<in_axes<D...>, type_list<Ins...>>
    : as_in_axes<typename concatenated<typename entries_of_leaves<D, Ins>::type...>::type> {};

template <class Argument, std::size_t... K>
auto tie_leaves(const Argument& argument, std::index_sequence<K...> /*leaves*/) {
  if constexpr (is_into<Argument>) {
    return std::make_tuple(into(leaf_at<true, argument_walk, K>(argument.target))...);
  } else {
    return std::tie(leaf_at<true, argument_walk, K>(argument)...);
  }
}

template <bool Wanted, class Argument>
using tree_if = std::conditional_t<
    Wanted,
    type_list<std::conditional_t<argument_leaves<Argument>::entered, typename without_into<Argument>::type, one_leaf>>,
    type_list<>>;

/// Calls `next(nest, f, leaves...)` with the nest and the function that take the arguments' leaves.
template <class Next, class... Levels, class F, class... Arguments>
auto with_leaves(const Next& next, nest<Levels...> /*levels*/, const F& f, const Arguments&... arguments) {
  using ins = typename concatenated<tree_if<!is_into<Arguments> && !stream_argument<Arguments>, Arguments>...>::type;
  using outs = typename concatenated<tree_if<is_into<Arguments>, Arguments>...>::type;
  const nest<level<typename in_axes_of_leaves<typename Levels::in, ins>::type, typename Levels::out>...> levels{};
  const tree_function<F, ins, outs, const unmarked_type<F>&> function{f, unmarked(f)};
  return std::apply(
      [&](const auto&... leaves) { return next(levels, function, leaves...); },
      std::tuple_cat(tie_leaves(arguments, std::make_index_sequence<argument_leaves<Arguments>::types::size>{})...));
}

}  // namespace meshax::detail

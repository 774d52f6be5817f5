#pragma once

// The leaves of an expression are the arrays of its operand, so a map's kernel moves them in whole words too.

#include <type_traits>
#include <utility>

#include <meshax/map/operand_arrays.hpp>
#include <meshax/xmap/evaluators.hpp>

namespace meshax::detail {

template <class Order, class T, class Axes, bool Dense>
struct leaf_array;

template <class Order, class T, class... A, bool Dense>
struct leaf_array<Order, T, axes<A...>, Dense> {
  using element_type = const T;
  using index_type = nest_index<depth_of<Order>>;
  static constexpr int rank = 0;
  static constexpr stepping step_kind = leaf<T, axes<A...>, Dense>::template is_dense_along<Order> ? stepping::unit
                                        : (is_last<A, Order> || ...)                               ? stepping::strided
                                                                                                   : stepping::still;
  leaf<T, axes<A...>, Dense> values;

  MESHAX_HOST_DEVICE const T* address(const index_type& index) const { return values.template address<Order>(index); }
  MESHAX_HOST_DEVICE const T& at(const index_type& index) const { return *address(index); }
};

/// What has replaced a leaf.
template <class Array>
struct replaced_leaf {
  using value_type = std::remove_const_t<typename Array::element_type>;
  Array array;

  template <bool OnHost, class Order, class Index>
  MESHAX_HOST_DEVICE value_type at(const Index& index) const {
    return array.at(index);
  }
};

/// A leaf has no rows, and its type tells whether it is dense.
template <class Array>
constexpr array_mix mix_of_leaf() {
  array_mix mix = mix_of_array<Array>();
  mix.bulky = false;
  mix.scattered = mix.scattered || Array::step_kind == stepping::strided;
  return mix;
}

template <class Order, class Leaf>
struct mix_of<written_operand<Order, Leaf>> {
  static constexpr array_mix value = mix_of_leaf<written_operand<Order, Leaf>>();
};
template <class Order, class T, class Axes, bool Dense>
struct mix_of<evaluated_operand<false, Order, leaf<T, Axes, Dense>>> {
  static constexpr array_mix value = mix_of_leaf<leaf_array<Order, T, Axes, Dense>>();
};
template <class Order, class Axis>
struct mix_of<evaluated_operand<false, Order, counter<Axis>>> {
  static constexpr array_mix value{.indexed = true};
};
template <class Order, class T, class F, class... Slots>
struct mix_of<evaluated_operand<false, Order, fused<T, F, bundle<Slots...>>>> {
  static constexpr array_mix value =
      (array_mix{} + ... + mix_of<evaluated_operand<false, Order, typename Slots::type>>::value);
};

/// `each` and `replaced` are each_array and with_arrays for an evaluator. Constants and counters have no leaves.
template <class Order, class Evaluator>
struct leaves_of {
  template <class Visit>
  MESHAX_HOST_DEVICE static void each(const Evaluator& /*values*/, Visit& /*visit*/) {}

  template <class Replace>
  using replaced_type = Evaluator;

  template <class Replace>
  MESHAX_DEVICE static Evaluator replaced(const Evaluator& values, Replace& /*replace*/) {
    return values;
  }
};

template <class Order, class T, class Axes, bool Dense>
struct leaves_of<Order, leaf<T, Axes, Dense>> {
  using array = leaf_array<Order, T, Axes, Dense>;

  template <class Visit>
  MESHAX_HOST_DEVICE static void each(const leaf<T, Axes, Dense>& values, Visit& visit) {
    visit(array{values});
  }

  template <class Replace>
  using replaced_type = replaced_leaf<decltype(std::declval<Replace&>()(std::declval<const array&>()))>;

  template <class Replace>
  MESHAX_DEVICE static replaced_type<Replace> replaced(const leaf<T, Axes, Dense>& values, Replace& replace) {
    return {replace(array{values})};
  }
};

template <class Order, class T, class F, class... Slots>
struct leaves_of<Order, fused<T, F, bundle<Slots...>>> {
  using evaluator = fused<T, F, bundle<Slots...>>;

  template <class Visit>
  MESHAX_HOST_DEVICE static void each(const evaluator& values, Visit& visit) {
    (leaves_of<Order, typename Slots::type>::each(item_in<Slots>(values.operands), visit), ...);
  }

  template <class Replace>
  using replaced_type =
      fused<T, const F&,
            bundle<slot<Slots::position,
                        typename leaves_of<Order, typename Slots::type>::template replaced_type<Replace>>...>>;

  template <class Replace>
  MESHAX_DEVICE static replaced_type<Replace> replaced(const evaluator& values, Replace& replace) {
    return {values.function,
            {{leaves_of<Order, typename Slots::type>::replaced(item_in<Slots>(values.operands), replace)}...}};
  }
};

template <class Order, class Evaluator, class Visit>
MESHAX_HOST_DEVICE void each_array(const evaluated_operand<false, Order, Evaluator>& operand, Visit& visit) {
  leaves_of<Order, Evaluator>::each(operand.values, visit);
}

template <class Order, class Evaluator, class Replace>
MESHAX_DEVICE auto with_arrays(const evaluated_operand<false, Order, Evaluator>& operand, Replace& replace) {
  using leaves = leaves_of<Order, Evaluator>;
  return evaluated_operand<false, Order, typename leaves::template replaced_type<Replace>>{
      leaves::replaced(operand.values, replace)};
}

}  // namespace meshax::detail

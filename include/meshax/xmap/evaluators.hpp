#pragma once

// An evaluator gives an expression's value at one index of a nest whose levels are the axes in `Order`. Indices count
// from the start of the device's own part. Evaluators own nothing, and kernels take them by value.

#include <meshax/map/element_call.hpp>
#include <meshax/xmap/logical_axes.hpp>

namespace meshax::detail {

template <class T, class Axes, bool Dense = true>
struct leaf;

/// Elements in memory. If they are `Dense`, the last axis has stride 1, and the compiler knows it.
template <class T, class... A, bool Dense>
struct leaf<T, axes<A...>, Dense> {
  using value_type = T;
  using axes_type = axes<A...>;

  /// Whether the innermost level of a nest is the last axis.
  template <class Order>
  static constexpr bool is_dense_along = Dense && ((is_last<A, axes<A...>> && is_last<A, Order>) || ...);

  T* data;
  index_t origin;  // the offset that index zero would have
  index_t strides[depth_of<axes<A...>>];

  template <class Axis>
  MESHAX_HOST_DEVICE index_t stride() const {
    if constexpr (!has_axis<Axis, axes<A...>>) {
      return 0;
    } else if constexpr (Dense && is_last<Axis, axes<A...>>) {
      return 1;
    } else {
      return strides[place_of<Axis, axes<A...>>];
    }
  }

  template <class Order, class Index>
  MESHAX_HOST_DEVICE T* address([[maybe_unused]] const Index& index) const {
    return data + (origin + ... + (index.at[place_of<A, Order>] * stride<A>()));
  }

  template <bool OnHost, class Order, class Index>
  MESHAX_HOST_DEVICE T at(const Index& index) const {
    return *address<Order>(index);
  }
};

template <class T>
struct constant {
  using value_type = T;
  T value;

  template <bool OnHost, class Order, class Index>
  MESHAX_HOST_DEVICE T at(const Index& /*index*/) const {
    return value;
  }
};

/// The global index along an axis.
template <class Axis>
struct counter {
  using value_type = index_t;
  index_t start;

  template <bool OnHost, class Order, class Index>
  MESHAX_HOST_DEVICE index_t at(const Index& index) const {
    return start + index.at[place_of<Axis, Order>];
  }
};

/// Whether it pays to store a function's results rather than compute them twice.
enum class function_cost { slight, high };

/// The arithmetic of named values, which also works on packs of floats.
template <class F>
concept built_in_function = std::is_same_v<decltype(F::effort), const function_cost>;

template <class T, class F, class Operands>
struct fused;

template <class T, class F, class... Slots>
struct fused<T, F, bundle<Slots...>> {
  using value_type = T;
  F function;
  bundle<Slots...> operands;

  MESHAX_PICKS_SIDE
  template <bool OnHost, class Order, class Index>
  MESHAX_HOST_DEVICE auto at(const Index& index) const {
    return static_cast<T>(call_on<OnHost>(function, item_in<Slots>(operands).template at<OnHost, Order>(index)...));
  }
};

// Evaluators as the operands of a nest.

template <bool OnHost, class Order, class Evaluator>
struct evaluated_operand {
  using element_type = typename Evaluator::value_type;
  static constexpr int rank = 0;
  Evaluator values;

  template <class Index>
  MESHAX_HOST_DEVICE auto at(const Index& index) const {
    return values.template at<OnHost, Order>(index);
  }
};

template <class Order, class Leaf>
struct written_operand {
  using element_type = typename Leaf::value_type;
  static constexpr int rank = 0;
  static constexpr stepping step_kind = Leaf::template is_dense_along<Order> ? stepping::unit : stepping::strided;
  Leaf values;

  MESHAX_HOST_DEVICE element_type* address(const nest_index<depth_of<Order>>& index) const {
    return values.template address<Order>(index);
  }
  MESHAX_HOST_DEVICE element_type& at(const nest_index<depth_of<Order>>& index) const { return *address(index); }
};

template <class T>
struct cast_function : own_function {
  template <class A>
  T operator()(const A& a) const {
    if constexpr (vectors_alike<T, A>) {
      return convert_parts<T>(a);
    } else {
      return static_cast<T>(a);
    }
  }
  template <class Result, class A>
  MESHAX_DEVICE Result on_device(const A& a) const {
    return convert_on_device<Result>(a);
  }
};

}  // namespace meshax::detail

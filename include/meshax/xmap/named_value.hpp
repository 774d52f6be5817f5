#pragma once

// The values of an xmap body, and the operations on them that go element by element.

#include <type_traits>

#include <meshax/simd/math.hpp>
#include <meshax/xmap/fusion.hpp>

namespace meshax {
namespace detail {

/// A lazy value is computed with the axes of the map whose expression it joins, so that must be its own.
inline void require_same_map(const xmap_scope* one, const xmap_scope* other) {
  require(one == other, "xmap: values of two maps cannot be combined; give one xmap all the inputs");
}

/// One value for each index of some logical axes, and of its positional dimensions. Valid until the body returns. On
/// blocks, `Varying` is the set of mesh axes along which it may differ.
template <class Rules, class Node, class Varying>
struct xmap_value {
  using rules_type = Rules;
  using node_type = Node;
  using value_type = typename Node::value_type;
  using axes_type = typename Node::axes_type;
  using varying_axes = Varying;
  static constexpr int rank = positional_rank<axes_type>;

  const xmap_scope* scope;
  dims positional_extents;  // the last dimension first
  Node node;

  /// What a collective or `evaluate` gave can take another value with the same axes, which is computed now.
  template <class Other, class Fewer>
    requires(std::is_constructible_v<Node, stored_node<typename Other::value_type, axes_type>> &&
             same_axes<typename Other::axes_type, axes_type> && is_subset<Fewer, Varying>)
  xmap_value& operator=(const xmap_value<Rules, Other, Fewer>& other) {
    require_same_map(scope, other.scope);
    node = Node(other.template stored_as<axes_type>());
    positional_extents = other.positional_extents;
    return *this;
  }

  /// The extent of positional dimension `d`.
  index_t extent(int d) const {
    require(d >= -rank && d < rank, "xmap: there is no dimension ", d, " in a value with ", rank, " positional ones");
    return positional_extents[(d < 0 ? 0 : rank) - 1 - d];
  }

  template <class Axes>
  box_for<Axes> whole_box() const {
    return scope->whole_box(Axes{}, positional_extents);
  }

  template <class Axes>
  auto stored_as() const {
    return store_value<typename Rules::target_type, Axes>(*scope, node, whole_box<Axes>());
  }

  // Values and nodes are made only by functions that deduce their parts. nvcc keeps the aliases with which a type was
  // first spelt and walks through all of them, which takes time exponential in the depth of an expression.

  template <class Other, class... Along>
  xmap_value<Rules, Other, axes<Along...>> with_node(Other other, axes<Along...> /*varying*/,
                                                     const dims& extents) const {
    return {scope, extents, std::move(other)};
  }

  template <class Along = Varying, class Other>
  auto with_node(Other other) const {
    return with_node(std::move(other), Along{}, positional_extents);
  }

  /// The same value, computed when it is first needed and then kept.
  auto deferred() const {
    return with_node(defer(value_work<typename Rules::target_type, Node>{node, positional_extents}));
  }
};

template <class X>
inline constexpr bool is_xmap_value = false;
template <class Rules, class Node, class Varying>
inline constexpr bool is_xmap_value<xmap_value<Rules, Node, Varying>> = true;

template <class X>
struct varying_axes_of : std::type_identity<axes<>> {};
template <class Rules, class Node, class Varying>
struct varying_axes_of<xmap_value<Rules, Node, Varying>> : std::type_identity<Varying> {};

template <class... X>
using varying_in = axis_set<typename varying_axes_of<X>::type...>;

/// How `Value` varies once it is repeated along those of the logical axes `Names` that it lacks.
template <class Value, class Names>
using varying_over =
    axis_set<typename Value::varying_axes,
             typename Value::rules_type::template lengths_vary<without_axes<Names, typename Value::axes_type>>>;

}  // namespace detail

/// What an xmap body takes and returns. It has `value_type`, and `rank` and `extent(d)` for its positional dimensions.
template <class X>
concept named_value = detail::is_xmap_value<X>;

namespace detail {

template <class... X>
concept named_operands = (named_value<X> || ...) && ((named_value<X> || element<X>) && ...);

template <class X>
auto node_of(const X& x) {
  if constexpr (named_value<X>) {
    return x.node;
  } else {
    return constant_node<X>{{x}};
  }
}

// A struct for the same reason as `viewed`.
template <class X>
struct node_for {
  using type = decltype(node_of(std::declval<const X&>()));
};

template <class X>
using node_type_of = typename node_for<X>::type;

template <class X>
const xmap_scope* scope_or([[maybe_unused]] const xmap_scope* other, [[maybe_unused]] const X& x) {
  if constexpr (named_value<X>) {
    return x.scope;
  } else {
    return other;
  }
}

/// The first named operand, whose map must be that of the others.
template <class First, class... Rest>
const auto& first_named(const First& first, [[maybe_unused]] const Rest&... rest) {
  if constexpr (named_value<First>) {
    (require_same_map(first.scope, scope_or(first.scope, rest)), ...);
    return first;
  } else {
    return first_named(rest...);
  }
}

template <class X>
void line_up([[maybe_unused]] dims& extents, [[maybe_unused]] const X& x) {
  if constexpr (named_value<X>) {
    const dims& other = x.positional_extents;
    for (int k = 0; k < lesser(extents.rank, other.rank); ++k) {
      require(extents[k] == other[k], "xmap: positional dimension ", -1 - k, " has extent ", extents[k],
              " in one value and ", other[k], " in another");
    }
    if (other.rank > extents.rank) extents = other;
  }
}

/// `x` as an operand of an expression with the axes `All`. One with fewer axes is stored, so as not to repeat it: all
/// of it if that takes no more room than a deferred result in it does, and otherwise a chunk.
template <class All, class X>
auto operand_node(const X& x) {
  using node = node_type_of<X>;
  if constexpr (!is_fused_node<node> || axis_count<typename node::axes_type> == axis_count<All>) {
    return node_of(x);
  } else if constexpr (has_deferred_over<node, typename node::axes_type>) {
    return x.deferred().node;
  } else {
    return make_staged(x.node);
  }
}

/// `f` of single numbers, lazily.
template <class F, class... X>
auto elementwise(const F& f, const X&... operands) {
  const auto& first = first_named(operands...);
  using rules_type = typename std::remove_cvref_t<decltype(first)>::rules_type;
  using all = merged<typename node_type_of<X>::axes_type...>;
  if constexpr (rules_type::template check_together<all>()) {
    dims extents;
    (line_up(extents, operands), ...);
    return first.with_node(make_fused(f, ++first.scope->expressions, operand_node<all>(operands)...),
                           varying_in<X...>{}, extents);
  }
}

template <class A, class B>
using promoted = decltype(std::declval<A&>() + std::declval<B&>());

/// select computes both of its sides, so a division of integers must not trap.
template <bool Remainder>
struct integer_division {
  template <class A, class B>
  MESHAX_HOST_DEVICE promoted<A, B> operator()(A a, B b) const {
    return divide<Remainder>(static_cast<promoted<A, B>>(a), static_cast<promoted<A, B>>(b));
  }
};

template <class A, class B>
concept integer_operands =
    std::is_integral_v<promoted<typename node_type_of<A>::value_type, typename node_type_of<B>::value_type>>;

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator
#define MESHAX_NAMED_OPERATOR(op, name)                                                           \
  struct name##_function : own_function {                                                         \
    static constexpr function_cost effort = function_cost::slight;                                \
    template <class A, class B, class Both = promoted<A, B>>                                      \
    auto operator()(A a, B b) const -> decltype(std::declval<Both>() op std::declval<Both>()) {   \
      return static_cast<Both>(a) op static_cast<Both>(b);                                        \
    }                                                                                             \
    template <class Result, class A, class B>                                                     \
    MESHAX_DEVICE Result on_device(A a, B b) const {                                              \
      using both = device_type<promoted<A, B>>;                                                   \
      return convert_on_device<Result>(convert_on_device<both>(a) op convert_on_device<both>(b)); \
    }                                                                                             \
  };                                                                                              \
  template <class A, class B>                                                                     \
    requires named_operands<A, B>                                                                 \
  auto operator op(const A& a, const B& b) {                                                      \
    return elementwise(name##_function{}, a, b);                                                  \
  }

MESHAX_NAMED_OPERATOR(+, plus)
MESHAX_NAMED_OPERATOR(-, minus)
MESHAX_NAMED_OPERATOR(*, times)
MESHAX_NAMED_OPERATOR(/, quotient)
MESHAX_NAMED_OPERATOR(%, remainder)
MESHAX_NAMED_OPERATOR(<, less)
MESHAX_NAMED_OPERATOR(<=, at_most)
MESHAX_NAMED_OPERATOR(>, more)
MESHAX_NAMED_OPERATOR(>=, at_least)
MESHAX_NAMED_OPERATOR(==, equal)
MESHAX_NAMED_OPERATOR(!=, unequal)
MESHAX_NAMED_OPERATOR(&&, both)
MESHAX_NAMED_OPERATOR(||, either)
#undef MESHAX_NAMED_OPERATOR
// NOLINTEND(bugprone-macro-parentheses)

template <class A, class B>
  requires named_operands<A, B> && integer_operands<A, B>
auto operator/(const A& a, const B& b) {
  return elementwise(integer_division<false>{}, a, b);
}

template <class A, class B>
  requires named_operands<A, B> && integer_operands<A, B>
auto operator%(const A& a, const B& b) {
  return elementwise(integer_division<true>{}, a, b);
}

struct negate_function : own_function {
  static constexpr function_cost effort = function_cost::slight;

  template <class A>
  auto operator()(A a) const -> decltype(-a) {
    return -a;
  }
  template <class Result, class A>
  MESHAX_DEVICE Result on_device(A a) const {
    return convert_on_device<Result>(-convert_on_device<device_type<A>>(a));
  }
};

template <named_value A>
auto operator-(const A& a) {
  return elementwise(negate_function{}, a);
}

}  // namespace detail

// The functions of math.hpp, for named values.
#define MESHAX_NAMED_FUNCTION(name, how_costly)                         \
  namespace detail {                                                    \
  struct name##_function {                                              \
    static constexpr function_cost effort = function_cost::how_costly;  \
    template <class... A>                                               \
    MESHAX_HOST_DEVICE auto operator()(A... a) const {                  \
      return meshax::name(a...);                                        \
    }                                                                   \
  };                                                                    \
  }                                                                     \
  template <class... X>                                                 \
    requires detail::named_operands<X...>                               \
  auto name(const X&... operands) {                                     \
    return detail::elementwise(detail::name##_function{}, operands...); \
  }

MESHAX_NAMED_FUNCTION(select, slight)
MESHAX_NAMED_FUNCTION(min, slight)
MESHAX_NAMED_FUNCTION(max, slight)
MESHAX_NAMED_FUNCTION(abs, slight)
MESHAX_NAMED_FUNCTION(sqrt, high)
MESHAX_NAMED_FUNCTION(exp, high)
MESHAX_NAMED_FUNCTION(log, high)
#undef MESHAX_NAMED_FUNCTION

template <element T, named_value Value>
auto cast(const Value& value) {
  return detail::elementwise(detail::cast_function<T>{}, value);
}

/// Computes a lazy value now and keeps all of it, so that several uses do not each compute it.
template <named_value Value>
auto evaluate(const Value& value) {
  return value.with_node(value.template stored_as<typename Value::axes_type>());
}

}  // namespace meshax

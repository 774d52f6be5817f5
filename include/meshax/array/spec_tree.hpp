#pragma once

// The specs of a tree of arrays, as a type of the tree's own form.

#include <cstddef>
#include <type_traits>
#include <utility>

#include <meshax/core/axis.hpp>
#include <meshax/core/tree/tree_map.hpp>

namespace meshax {
namespace detail {

template <class S>
constexpr bool is_spec_tree();

template <class... S>
constexpr bool are_spec_trees(type_list<S...> /*list*/) {
  return (is_spec_tree<S>() && ...);
}

template <class S>
constexpr bool is_spec_tree() {
  if constexpr (partition_spec<S> || sharded_argument<S>) {
    return true;
  } else {
    return tree_node<S>::kind != node_kind::leaf && are_spec_trees(typename tree_node<S>::children{});
  }
}

/// A spec that stands for a subtree, whose arrays may have any rank.
template <class Spec>
struct shared_spec {};

template <class Spec, class Missing>
struct padded_spec;
template <class... Entries, std::size_t... I>
struct padded_spec<spec<Entries...>, std::index_sequence<I...>> {
  using type = spec<Entries..., typename slot<I, none>::type...>;
};

/// The spec that `Specs` gives to one array, or void if it is a container.
template <class Specs, std::size_t Rank>
struct leaf_spec {
  using type = std::conditional_t<partition_spec<Specs>, Specs, void>;
};
template <sharded_argument Array, std::size_t Rank>
struct leaf_spec<Array, Rank> {
  using type = typename Array::spec_type;
};
template <class Specs, std::size_t Rank>
struct leaf_spec<shared_spec<Specs>, Rank> {
  using given = typename leaf_spec<Specs, Rank>::type;
  using type =
      typename padded_spec<given, std::make_index_sequence<(Rank > given::rank ? Rank - given::rank : 0)>>::type;
};

template <class Specs>
struct shared_below {
  using type = std::conditional_t<tree_node<Specs>::kind == node_kind::leaf, shared_spec<Specs>, Specs>;
};
template <class Spec>
struct shared_below<shared_spec<Spec>> {
  using type = shared_spec<Spec>;
};

/// How `Specs` meets the children of a branch.
template <class Specs, class Branch>
struct specs_for {
  using specs = tree_node<Specs>;
  using branch = tree_node<Branch>;
  static constexpr bool named = !std::is_void_v<typename specs::names>;

  /// Whether it is the spec of each child.
  static constexpr bool of_each = specs::kind == node_kind::leaf || (is_std_array<Branch> && named) ||
                                  (branch::kind != node_kind::fixed && specs::kind != branch::kind);
  static constexpr bool fits =
      of_each || (specs::kind == branch::kind && specs::children::size == branch::children::size &&
                  (!named || std::is_void_v<typename branch::names> ||
                   std::is_same_v<typename specs::names, typename branch::names>));

  /// A struct of specs makes a struct of a tuple.
  using form = std::conditional_t<named && !of_each, Specs, Branch>;

  template <std::size_t I>
  using child = typename std::conditional_t<of_each, shared_below<Specs>, type_at<I, typename specs::children>>::type;
};

template <class Leaf>
constexpr std::size_t leaf_rank() {
  if constexpr (memory_leaf<Leaf>) {
    return view_of<const Leaf>::rank();
  } else {
    return Leaf::rank;
  }
}

/// A `Spec` of void says that the specs do not fit there.
template <class Leaf, class Spec>
struct leaf_with_spec {};

template <class Leaves, class Specs, class Tree>
constexpr auto pair_with_specs();

template <class Leaves, class Specs, class Tree, std::size_t... I>
constexpr auto pair_children(std::index_sequence<I...> /*children*/) {
  return typename concatenated<decltype(pair_with_specs<Leaves, typename specs_for<Specs, Tree>::template child<I>,
                                                        child_type<Tree, I>>())...>::type{};
}

/// A list of a leaf_with_spec for each of the tree's `Leaves`.
template <class Leaves, class Specs, class Tree>
constexpr auto pair_with_specs() {
  if constexpr (tree_of<Tree, Leaves>) {
    if constexpr (specs_for<Specs, Tree>::fits) {
      return pair_children<Leaves, Specs, Tree>(std::make_index_sequence<tree_node<Tree>::children::size>{});
    } else {
      return type_list<leaf_with_spec<Tree, void>>{};
    }
  } else if constexpr (Leaves::template has<Tree>()) {
    return type_list<leaf_with_spec<Tree, typename leaf_spec<Specs, leaf_rank<Tree>()>::type>>{};
  } else {
    return type_list<>{};
  }
}

template <class... Leaf, class... Spec>
constexpr bool specs_fit(type_list<leaf_with_spec<Leaf, Spec>...> /*pairs*/) {
  return (!std::is_void_v<Spec> && ...);
}

template <class Leaves, class Specs, class Tree>
constexpr bool check_spec_tree() {
  constexpr bool fits = specs_fit(pair_with_specs<Leaves, Specs, Tree>());
  static_assert(fits,
                "meshax: the specs do not have the tree's structure; give one spec for the whole tree, or a tuple or "
                "struct with a spec for each of its members");
  return fits;
}

template <class Key>
struct key_position : child_position<0> {};
template <std::size_t I>
struct key_position<child_position<I>> : child_position<I> {};

/// The tree with `f(Spec{}, leaf)` for each of its `Leaves`, or nothing, and a copy of all else. The specs fit.
template <class Leaves, class Specs, class F, class Tree>
auto map_with_specs([[maybe_unused]] const tree_path& at, [[maybe_unused]] const F& f, Tree& tree) {
  using bare = std::remove_const_t<Tree>;
  if constexpr (tree_of<bare, Leaves>) {
    using specs = specs_for<Specs, bare>;
    return map_children<typename specs::form>(
        at, tree, [&]<class Key, class Child>(const tree_path& here, const Key& /*key*/, Child& child) {
          return map_with_specs<Leaves, typename specs::template child<key_position<Key>::value>>(here, f, child);
        });
  } else if constexpr (Leaves::template has<bare>()) {
    return f(typename leaf_spec<Specs, leaf_rank<bare>()>::type{}, tree);
  } else {
    return tree;
  }
}

}  // namespace detail

/// A spec, which stands for all the arrays of a tree and is padded with `none` to each one's rank; or the tree's
/// containers with specs for leaves, where a vector or a map may be left out. An array's type stands for its spec, so
/// `decltype(tree)` gives that tree's specs.
template <class S>
concept spec_tree = detail::is_spec_tree<std::remove_cvref_t<S>>();

}  // namespace meshax

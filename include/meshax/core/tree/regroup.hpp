#pragma once

// Between a tree of a fixed form and the list of its leaves, in code that kernels can run too.

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include <cuda/std/tuple>

#include <meshax/core/tree/leaves.hpp>

namespace meshax::detail {

/// Where each child's leaves start among those of all.
template <class Walk, class Children>
struct leaf_starts;
template <class Walk, class... T>
struct leaf_starts<Walk, type_list<T...>> {
  static constexpr std::size_t start_of(std::size_t child) {
    const std::size_t counts[] = {tree_leaves<Walk, T>::types::size..., 0};
    std::size_t start = 0;
    for (std::size_t i = 0; i != child; ++i) start += counts[i];
    return start;
  }

  static constexpr std::size_t child_with(std::size_t leaf) {
    std::size_t child = 0;
    while (start_of(child + 1) <= leaf) ++child;
    return child;
  }
};

template <class Walk, class Tree, std::size_t K>
struct leaf_place {
  using starts = leaf_starts<Walk, typename tree_node<Tree>::children>;
  static constexpr std::size_t child = starts::child_with(K);
  static constexpr std::size_t within = K - starts::start_of(child);
};

/// Leaf K of a tree.
template <bool OnHost, class Walk, std::size_t K, class Tree>
MESHAX_HOST_DEVICE auto& leaf_at(Tree& tree) {
  using bare = std::remove_const_t<Tree>;
  if constexpr (tree_leaves<Walk, bare>::entered) {
#if defined(__NVCC__) && !defined(__CUDACC_RELAXED_CONSTEXPR__)
    static_assert(
        OnHost || !requires { std::get<0>(tree); },
        "meshax: std::pair, std::tuple and std::array are host code; return a cuda::std::tuple, or pass nvcc "
        "--expt-relaxed-constexpr");
#endif
    using place = leaf_place<Walk, bare, K>;
    return leaf_at<OnHost, Walk, place::within>(tree_node<bare>::template child<place::child>(tree));
  } else {
    return tree;
  }
}

/// Whose tuple stands for a tuple, a pair or a std::array.
enum class tuple_kind { standard, cuda };

template <tuple_kind Kind, class Node, bool Named, class... N>
struct node_with {
  using type = std::conditional_t<Kind == tuple_kind::standard, std::tuple<N...>, cuda::std::tuple<N...>>;
};
template <tuple_kind Kind, class Node, class... N>
struct node_with<Kind, Node, true, N...> {
  using type = typename tree_node<Node>::template with<N...>;
};

/// Makes a tree of the form of `Tree` from a bundle of `Leaves`, which are references, starting at `First`. It keeps a
/// writable lvalue as a reference, and anything else by value. A `Root` that is a leaf is passed on as it is.
template <class Walk, tuple_kind Kind, class Tree, std::size_t First, class Leaves, bool Root = true,
          bool = tree_leaves<Walk, Tree>::entered>
struct regrouped {
  using given = typename type_at<First, Leaves>::type;
  using type =
      std::conditional_t<Root || std::is_same_v<given, std::remove_cvref_t<given>&>, given, std::remove_cvref_t<given>>;

  MESHAX_PICKS_SIDE
  template <class Bundle>
    requires owns_nothing<type>
  MESHAX_HOST_DEVICE static type make(const Bundle& leaves) {
    return static_cast<given>(item_at<First>(leaves));
  }
  template <class Bundle>
    requires(!owns_nothing<type>)
  static type make(const Bundle& leaves) {
    return static_cast<given>(item_at<First>(leaves));
  }
};

/// A `regrouped` for each of `Trees`.
template <class Walk, tuple_kind Kind, class Trees, std::size_t First, class Leaves, bool Root,
          class = std::make_index_sequence<Trees::size>>
struct regrouped_each;
template <class Walk, tuple_kind Kind, class... Trees, std::size_t First, class Leaves, bool Root, std::size_t... I>
struct regrouped_each<Walk, Kind, type_list<Trees...>, First, Leaves, Root, std::index_sequence<I...>> {
  using type = type_list<
      regrouped<Walk, Kind, Trees, First + leaf_starts<Walk, type_list<Trees...>>::start_of(I), Leaves, Root>...>;
};

template <tuple_kind Kind, class Tree, class Parts>
struct regrouped_node;
template <tuple_kind Kind, class Tree, class... Parts>
struct regrouped_node<Kind, Tree, type_list<Parts...>> {
  using type =
      typename node_with<Kind, Tree, !std::is_void_v<typename tree_node<Tree>::names>, typename Parts::type...>::type;

  MESHAX_PICKS_SIDE
  template <class Bundle>
    requires owns_nothing<type>
  MESHAX_HOST_DEVICE static type make([[maybe_unused]] const Bundle& leaves) {
    return type{Parts::make(leaves)...};
  }
  template <class Bundle>
    requires(!owns_nothing<type>)
  static type make(const Bundle& leaves) {
    return type{Parts::make(leaves)...};
  }
};

template <class Walk, tuple_kind Kind, class Tree, std::size_t First, class Leaves, bool Root>
struct regrouped<Walk, Kind, Tree, First, Leaves, Root, true>
    : regrouped_node<
          Kind, Tree,
          typename regrouped_each<Walk, Kind, typename tree_node<Tree>::children, First, Leaves, false>::type> {};

/// On the host: the leaves, moved into a tree of the form of `Tree`.
template <class Walk, class Tree, class... Leaves>
auto regroup(Leaves... leaves) {
  return regrouped<Walk, tuple_kind::standard, Tree, 0, type_list<Leaves&&...>, false>::make(
      bundle_of<Leaves&&...>{{std::move(leaves)}...});
}

}  // namespace meshax::detail

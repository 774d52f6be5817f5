#pragma once

// Which containers are branches of a tree, and what its leaves are.
//
// A set of *leaves* is a class with `has<T>()`. A *walk* is one with `enters<T>()`; what it does not enter is a leaf.

#include <string_view>
#include <type_traits>

#include <meshax/core/tree/structs.hpp>
#include <meshax/core/view.hpp>

namespace meshax::detail {

template <class T>
concept text_value = std::is_class_v<T> && std::is_convertible_v<const T&, std::string_view>;

template <class T>
concept memory_reference =
    any_mdspan<T> || foreign_mdspan<T> || (std::ranges::enable_borrowed_range<T> && !text_value<T>);

template <class T>
constexpr bool is_plain_element();

template <class... T>
constexpr bool are_plain_elements(type_list<T...> /*list*/) {
  return (is_plain_element<T>() && ...);
}

template <class T>
struct array_element {
  using type = void;
};
template <class T, std::size_t Size>
struct array_element<std::array<T, Size>> {
  using type = T;
};
template <class T, class Allocator>
struct array_element<std::vector<T, Allocator>> {
  using type = T;
};

/// What an array holds, as opposed to an array or a view of one.
template <class T>
constexpr bool is_plain_element() {
  if constexpr (!std::is_trivially_copyable_v<T> || memory_reference<T>) {
    return false;
  } else if constexpr (is_std_array<T>) {
    return is_plain_element<typename T::value_type>();
  } else {
    return are_plain_elements(typename tree_node<T>::children{});
  }
}

/// A std::vector or a std::array of plain elements is an array, and so a leaf.
template <class T>
constexpr bool is_branch() {
  if constexpr (std::is_void_v<typename array_element<T>::type>) {
    return tree_node<T>::kind != node_kind::leaf;
  } else {
    return !is_plain_element<typename array_element<T>::type>();
  }
}

struct whole_tree {
  template <class T>
  static constexpr bool enters() {
    return is_branch<T>();
  }
};

/// The `types` of the leaves in order, those of a list or a map once, and whether they are `fixed` in number.
template <class Walk, class T, bool = Walk::template enters<T>()>
struct tree_leaves {
  using types = type_list<T>;
  static constexpr bool entered = false;
  static constexpr bool fixed = true;
};

template <class Walk, class Children>
struct leaves_below;
template <class Walk, class... T>
struct leaves_below<Walk, type_list<T...>> {
  using types = typename concatenated<typename tree_leaves<Walk, T>::types...>::type;
  static constexpr bool fixed = (tree_leaves<Walk, T>::fixed && ...);
};

template <class Walk, class T>
struct tree_leaves<Walk, T, true> {
  using below = leaves_below<Walk, typename tree_node<T>::children>;
  using types = typename below::types;
  static constexpr bool entered = true;
  static constexpr bool fixed = tree_node<T>::kind == node_kind::fixed && below::fixed;
};

template <class Leaves, class... T>
constexpr std::size_t count_among(type_list<T...> /*list*/) {
  return (0 + ... + (Leaves::template has<T>() ? 1 : 0));
}

template <class Leaves, class T>
constexpr bool holds_any() {
  return count_among<Leaves>(typename tree_leaves<whole_tree, T>::types{}) > 0;
}

template <class Leaves, class T>
constexpr bool holds_only() {
  using types = typename tree_leaves<whole_tree, T>::types;
  return count_among<Leaves>(types{}) == types::size;
}

/// Enters only the branches that hold some of `Leaves`.
template <class Leaves>
struct walk_to {
  template <class T>
  static constexpr bool enters() {
    if constexpr (is_branch<T>()) {
      return holds_any<Leaves, T>();
    } else {
      return false;
    }
  }
};

template <class T, class Leaves>
concept tree_of = walk_to<Leaves>::template enters<std::remove_cvref_t<T>>();

// These two are recognised by their members, so that vmap without a mesh need not include them.
template <class X>
concept sharded_argument = requires { typename X::spec_type; };
template <class X>
concept block_argument = requires { typename X::varying_type; };

struct sharded_leaves {
  template <class T>
  static constexpr bool has() {
    return sharded_argument<T>;
  }
};

struct block_leaves {
  template <class T>
  static constexpr bool has() {
    return block_argument<T>;
  }
};

template <class T>
concept memory_leaf = !sharded_argument<T> && !block_argument<T> && !text_value<T> && viewable<const T>;

struct memory_leaves {
  template <class T>
  static constexpr bool has() {
    return memory_leaf<T>;
  }
};

}  // namespace meshax::detail

namespace meshax {

/// A tuple, pair, std::array, std::vector, map or Hana struct that holds sharded arrays, at any depth.
template <class T>
concept array_tree = detail::tree_of<T, detail::sharded_leaves>;

/// The same with blocks.
template <class T>
concept block_tree = detail::tree_of<T, detail::block_leaves>;

/// The same with views, containers of elements, or host_arrays.
template <class T>
concept memory_tree = detail::tree_of<T, detail::memory_leaves>;

}  // namespace meshax

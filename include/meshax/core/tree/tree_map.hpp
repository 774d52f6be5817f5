#pragma once

// The one walk over trees. It visits a map's entries in the order of their keys, so that all devices agree on it.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/core/tree/leaves.hpp>

namespace meshax {
namespace detail {

template <std::size_t I>
using child_position = std::integral_constant<std::size_t, I>;

/// Builds a node like `Form` from what `visit(path, key, child)` returns, unless that is nothing.
template <class Form, class Node, class Visit, std::size_t... I>
auto map_fixed([[maybe_unused]] const tree_path& at, [[maybe_unused]] Node& node, [[maybe_unused]] const Visit& visit,
               std::index_sequence<I...> /*children*/) {
  using traits = node_traits<Node>;
  if constexpr ((std::is_void_v<decltype(visit(at, child_position<I>{}, traits::template child<I>(node)))> || ...)) {
    ((void)visit(traits::template path<I>(at), child_position<I>{}, traits::template child<I>(node)), ...);
  } else {
    using result = typename node_traits<Form>::template with<decltype(visit(at, child_position<I>{},
                                                                            traits::template child<I>(node)))...>;
    // Braces fix the order of evaluation.
    result made{visit(traits::template path<I>(at), child_position<I>{}, traits::template child<I>(node))...};
    if constexpr (adapted_struct<result>) tree_node<result>::require_in_order(made);
    return made;
  }
}

template <class Node, class Visit>
auto map_list(const tree_path& at, Node& node, const Visit& visit) {
  using child = decltype(visit(at, std::size_t{}, node[0]));
  if constexpr (std::is_void_v<child>) {
    for (std::size_t i = 0; i < node.size(); ++i) visit(at.at_index(i), i, node[i]);
  } else {
    typename node_traits<Node>::template with<child> made;
    made.reserve(node.size());
    for (std::size_t i = 0; i < node.size(); ++i) made.push_back(visit(at.at_index(i), i, node[i]));
    return made;
  }
}

template <class Key>
tree_path path_to_key(const tree_path& at, const Key& key) {
  if constexpr (text_value<Key>) {
    return at.at_name(key);
  } else {
    static_assert(std::is_integral_v<Key> || std::is_enum_v<Key>,
                  "meshax: a map in a tree needs keys that can name its arrays; use strings, integers or enums");
    return at.at_number(static_cast<index_t>(key));
  }
}

template <class Node, class Visit>
auto map_entries(const tree_path& at, Node& node, const Visit& visit) {
  using traits = node_traits<Node>;
  std::vector<decltype(std::addressof(*node.begin()))> entries;
  entries.reserve(node.size());
  for (auto& entry : node) entries.push_back(std::addressof(entry));
  if constexpr (!traits::sorted)
    std::sort(entries.begin(), entries.end(), [](const auto* a, const auto* b) { return a->first < b->first; });

  using child = decltype(visit(at, entries[0]->first, entries[0]->second));
  if constexpr (std::is_void_v<child>) {
    for (auto* entry : entries) visit(path_to_key(at, entry->first), entry->first, entry->second);
  } else {
    using result = typename traits::template with<child>;
    result made = [&] {
      if constexpr (traits::sorted) {
        return result(node.key_comp());
      } else {
        return result(node.size(), node.hash_function(), node.key_eq());
      }
    }();
    for (auto* entry : entries)
      made.emplace(entry->first, visit(path_to_key(at, entry->first), entry->first, entry->second));
    return made;
  }
}

template <class Form, class Node, class Visit>
auto map_children(const tree_path& at, Node& node, const Visit& visit) {
  using traits = node_traits<Node>;
  if constexpr (traits::kind == node_kind::fixed) {
    return map_fixed<Form>(at, node, visit, std::make_index_sequence<traits::children::size>{});
  } else if constexpr (traits::kind == node_kind::list) {
    return map_list(at, node, visit);
  } else {
    return map_entries(at, node, visit);
  }
}

template <class Node, class Key>
auto& child_at(Node& node, [[maybe_unused]] const Key& key) {
  if constexpr (node_traits<Node>::kind == node_kind::fixed) {
    return node_traits<Node>::template child<Key::value>(node);
  } else {
    return node.at(key);
  }
}

template <class Walk, class One, class Other>
constexpr bool have_one_structure();

template <class Walk, class... One, class... Other>
constexpr bool have_one_structure(type_list<One...> /*one*/, type_list<Other...> /*other*/) {
  if constexpr (sizeof...(One) == sizeof...(Other)) {
    return (have_one_structure<Walk, One, Other>() && ...);
  } else {
    return false;
  }
}

/// As far as the types say. Beside a branch, a container of plain elements is one too.
template <class Walk, class One, class Other>
constexpr bool have_one_structure() {
  using one = tree_node<One>;
  using other = tree_node<Other>;
  if constexpr (!Walk::template enters<One>()) {
    return is_branch<One>() || !is_branch<Other>();
  } else if constexpr (one::kind == other::kind && std::is_same_v<typename one::names, typename other::names>) {
    return have_one_structure<Walk>(typename one::children{}, typename other::children{});
  } else {
    return false;
  }
}

template <class Walk, class First, class... Rest>
constexpr bool check_structures() {
  constexpr bool same = (have_one_structure<Walk, std::remove_cvref_t<First>, std::remove_cvref_t<Rest>>() && ...);
  static_assert(same,
                "meshax: the trees differ in structure; give them the same kinds of container in the same places, "
                "with tuples of one size and structs of the same members");
  return same;
}

template <class One, class Other>
void require_same_keys([[maybe_unused]] const tree_path& at, [[maybe_unused]] const One& one,
                       [[maybe_unused]] const Other& other) {
  if constexpr (node_traits<One>::kind == node_kind::map) {
    for (const auto& entry : one) {
      if (other.find(entry.first) == other.end())
        fail(at.call(), ": the trees differ: only the first has ", path_to_key(at, entry.first));
    }
    for (const auto& entry : other) {
      if (one.find(entry.first) == one.end())
        fail(at.call(), ": the trees differ: the first lacks ", path_to_key(at, entry.first));
    }
  } else if constexpr (node_traits<One>::kind == node_kind::list) {
    if (one.size() != other.size())
      fail(at.call(), ": the trees differ at ", at, ": one list has ", one.size(), " elements, and the other ",
           other.size());
  }
}

/// A tree of what `f(path, leaves...)` returns, or nothing. The trees have passed check_structures.
template <class Walk, class F, class First, class... Rest>
auto map_leaves(const tree_path& at, const F& f, First& first, Rest&... rest) {
  if constexpr (Walk::template enters<std::remove_const_t<First>>()) {
    (require_same_keys(at, first, rest), ...);
    return map_children<First>(at, first, [&](const tree_path& here, [[maybe_unused]] const auto& key, auto& child) {
      return map_leaves<Walk>(here, f, child, child_at(rest, key)...);
    });
  } else {
    return f(at, first, rest...);
  }
}

struct ignore_leaves {
  template <class... Leaves>
  void operator()(const tree_path& /*at*/, const Leaves&... /*leaves*/) const {}
};

/// Throws unless the lists and maps agree, before a call has changed anything.
template <class Walk, class First, class... Rest>
void require_same_trees([[maybe_unused]] const tree_path& root, [[maybe_unused]] const First& first,
                        [[maybe_unused]] const Rest&... rest) {
  if constexpr (sizeof...(Rest) > 0 && !tree_leaves<Walk, First>::fixed)
    map_leaves<Walk>(root, ignore_leaves{}, first, rest...);
}

/// The tree with `f(leaf)` for each of its `Leaves`, and a copy of all else.
template <class Leaves, class F, class Tree>
auto replace_leaves(std::string_view call, const F& f, Tree& tree) {
  const auto replace = [&](const tree_path& /*at*/, auto& leaf) {
    if constexpr (Leaves::template has<std::remove_cvref_t<decltype(leaf)>>()) {
      return f(leaf);
    } else {
      return leaf;
    }
  };
  return map_leaves<walk_to<Leaves>>(tree_path{call}, replace, tree);
}

/// Calls `f(leaves...)` wherever the first tree has one of `Leaves`.
template <class Leaves, class F, class First, class... Rest>
void for_each_leaf(std::string_view call, const F& f, First& first, Rest&... rest) {
  const auto visit = [&](const tree_path& /*at*/, auto& leaf, [[maybe_unused]] auto&... others) {
    if constexpr (Leaves::template has<std::remove_cvref_t<decltype(leaf)>>()) f(leaf, others...);
  };
  if constexpr (check_structures<walk_to<Leaves>, First, Rest...>()) {
    require_same_trees<walk_to<Leaves>>(tree_path{call}, first, rest...);
    map_leaves<walk_to<Leaves>>(tree_path{call}, visit, first, rest...);
  }
}

}  // namespace detail

/// Calls `function(leaves...)` on this thread for each place in the trees, in order, and returns a tree of its results,
/// or nothing if it returns nothing. The trees must have one structure. Leaves arrive as references.
template <class F, class First, class... Rest>
auto tree_map(F&& function, First&& first, Rest&&... rest) {
  if constexpr (detail::check_structures<detail::whole_tree, First, Rest...>()) {
    const detail::tree_path root{"tree_map"};
    detail::require_same_trees<detail::whole_tree>(root, first, rest...);
    return detail::map_leaves<detail::whole_tree>(
        root, [&](const detail::tree_path& /*at*/, auto&... leaves) { return function(leaves...); }, first, rest...);
  }
}

}  // namespace meshax

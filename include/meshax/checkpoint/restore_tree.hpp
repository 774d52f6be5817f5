#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include <meshax/checkpoint/restore.hpp>
#include <meshax/checkpoint/stored_tree.hpp>

namespace meshax {
namespace detail {

/// Whether a tree of this type can be without arrays.
template <class Node, class Children = typename tree_node<Node>::children>
struct may_be_empty;
template <class Node, class... Child>
struct may_be_empty<Node, type_list<Child...>>
    : std::bool_constant<tree_node<Node>::kind == node_kind::fixed ? (may_be_empty<Child>::value&&...)
                                                                   : !mesh_array<Node>> {};

template <class Mesh>
struct tree_reader {
  const Mesh& on;
  const checkpoint& saved;
  const restore_options& options;
  stored_tree names{access::state(saved)};
  std::size_t taken = 0;
  std::optional<std::string> empty{};  // a list or a map of which there was nothing

  template <class Node>
  Node read(const tree_path& at) {
    if constexpr (mesh_array<Node>) {
      static_assert(std::is_same_v<typename Node::mesh_type, Mesh>,
                    "meshax: the tree's arrays lie on another type of mesh; name a tree of arrays on this one");
      ++taken;
      return meshax::restore<typename Node::element_type, typename Node::spec_type>(on, saved, item_name(at), options);
    } else if constexpr (tree_node<Node>::kind == node_kind::fixed) {
      return read_members<Node>(at, std::make_index_sequence<tree_node<Node>::children::size>{});
    } else {
      Node node;
      read_all(at, node);
      if (node.empty() && !names.is_empty(item_name(at))) empty = item_name(at);
      return node;
    }
  }

  template <class Node, std::size_t... I>
  Node read_members([[maybe_unused]] const tree_path& at, std::index_sequence<I...> /*members*/) {
    Node node{read<child_type<Node, I>>(tree_node<Node>::template path<I>(at))...};
    if constexpr (adapted_struct<Node>) tree_node<Node>::require_in_order(node);
    return node;
  }

  template <class Node>
  void read_all(const tree_path& at, Node& node) {
    using child = child_type<Node, 0>;
    using children = stored_tree::children;
    const children kind = mesh_array<child>            ? children::arrays
                          : may_be_empty<child>::value ? children::maybe_empty
                                                       : children::with_arrays;
    const std::string name = item_name(at);
    if constexpr (tree_node<Node>::kind == node_kind::list) {
      const std::size_t length = names.length_of(name, at.keys(), kind);
      while (node.size() < length) node.push_back(read<child>(at.at_index(node.size())));
    } else {
      using key = typename Node::key_type;
      for (const std::string& text : names.keys_of(name, at.keys(), kind)) {
        if constexpr (text_value<key>) {
          static_assert(!std::is_trivially_copyable_v<key>,
                        "meshax: a restored map must own its keys; make them std::strings");
          node.emplace(key(text), read<child>(at.at_name(text)));
        } else {
          const auto number = static_cast<key>(names.number_in(name, text));
          node.emplace(number, read<child>(path_to_key(at, number)));
        }
      }
    }
  }
};

}  // namespace detail

/// A new tree of that type, whose vectors and maps have the saved lengths and keys. An empty `name` is the whole
/// checkpoint. Collective; blocks.
template <array_tree Tree, device_mesh Mesh>
auto restore(const Mesh& on, const checkpoint& saved, const std::string& name, const restore_options& options = {}) {
  if constexpr (detail::check_stored_tree<Tree>()) {
    detail::tree_reader<Mesh> reader{on, saved, options};
    auto tree = reader.template read<std::remove_cvref_t<Tree>>({name});
    if (reader.empty) reader.names.require_all_taken(name, reader.taken, *reader.empty);
    return tree;
  }
}

}  // namespace meshax

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/checkpoint/item_stages.hpp>
#include <meshax/checkpoint/restore_array.hpp>

namespace meshax {
namespace detail {

struct tree_items;

struct item_state {
  std::string name;
  std::shared_ptr<cluster> devices;

  // Each takes the name, and finds the variable as it is now. The second is empty for what is read-only.
  template <class Stages>
  using maker = std::function<std::unique_ptr<Stages>(const std::string&)>;
  maker<item_saver> saver;
  maker<item_restorer> restorer;

  /// A tree has only its name and this, which lists its arrays as they are now.
  std::function<void(tree_items&)> list{};
};

MESHAX_INLINE item_state array_item(std::string name, const data_type& type, const array_state& state,
                                    const move_trail& trail, bool writable, std::vector<tree_key> keys);

struct tree_items {
  std::vector<item_state> arrays;
  std::vector<tree_container> containers;
};

/// The root's name, unless that is empty, and the keys, joined with dots.
MESHAX_INLINE std::string item_name(const tree_path& at);

template <class Array>
item_state item_of_array(const tree_path& at, Array& array) {
  return array_item(item_name(at), data_type_of<typename Array::value_type>(), access::state(array),
                    access::trail(array), !std::is_const_v<Array> && !std::is_const_v<typename Array::element_type>,
                    at.keys());
}

template <class Node>
void list_items(const tree_path& at, Node& node, tree_items& items) {
  if constexpr (mesh_array<Node>) {
    items.arrays.push_back(item_of_array(at, node));
  } else {
    if constexpr (node_traits<Node>::kind != node_kind::fixed) {
      items.containers.push_back({item_name(at), at.keys(), node_traits<Node>::kind == node_kind::list, node.size()});
    }
    map_children<Node>(
        at, node, [&](const tree_path& here, const auto& /*key*/, auto& child) { list_items(here, child, items); });
  }
}

template <class Tree>
constexpr bool check_stored_tree() {
  constexpr bool arrays = holds_only<sharded_leaves, std::remove_cvref_t<Tree>>();
  static_assert(arrays,
                "meshax: a checkpoint holds a tree whose leaves are all sharded arrays; shard the other members, or "
                "put them in save_options::metadata");
  return arrays;
}

template <class Tree>
item_state item_of_tree(const std::string& name, [[maybe_unused]] Tree& tree) {
  item_state item{name};
  if constexpr (!check_stored_tree<Tree>()) {
    return item;
  } else if constexpr (tree_leaves<whole_tree, std::remove_const_t<Tree>>::fixed) {
    // Its arrays are variables that items can follow.
    tree_items own;
    list_items({name}, tree, own);
    item.list = [arrays = std::move(own.arrays)](tree_items& all) {
      all.arrays.insert(all.arrays.end(), arrays.begin(), arrays.end());
    };
  } else {
    item.list = [name, &tree](tree_items& all) { list_items({name}, tree, all); };
  }
  return item;
}

/// Specialised, with a static `make`, for what else a checkpoint can hold.
template <class T>
struct item_maker {
  static constexpr bool exists = false;
};

}  // namespace detail

/// A name and what is saved or restored under it. It refers to that variable, so one list can serve a restore and every
/// save. It follows a variable that is moved and then destroyed, as the elements of a growing std::vector are.
///
///     {"w", array}
///     {"params", tree}                                its arrays, as "params.layers.0.w" and so on
///     {"users", tables, rings}                        per_device embedding tables, and the rings that route to them
///     {"users", models, &model::table, &model::ring}  the same as members of one per_device value
///     {"layer", collections}                          per_device embedding collections
///     {"layer", models, &model::layer}                the same as a member
///
/// A collection's item may end with `rows_alone`. A tree with a std::vector or a map in it may grow or be assigned to,
/// but must outlive the item.
class checkpoint_item {
 public:
  template <mesh_array Array>
  checkpoint_item(const std::string& name, Array&& array) : state_(detail::item_of_array({name}, array)) {
    static_assert(std::is_lvalue_reference_v<Array>,
                  "meshax: a checkpoint item would outlive a temporary array; name the array first");
  }

  template <array_tree Tree>
  checkpoint_item(const std::string& name, Tree&& tree) : state_(detail::item_of_tree(name, tree)) {
    static_assert(std::is_lvalue_reference_v<Tree>,
                  "meshax: a checkpoint item would outlive a temporary tree; name the tree first");
  }

  template <class Tables, class... Rest>
    requires detail::item_maker<std::remove_const_t<Tables>>::exists
  checkpoint_item(std::string name, Tables& tables, Rest&&... rest)
      : state_(detail::item_maker<std::remove_const_t<Tables>>::make(std::move(name), tables,
                                                                     std::forward<Rest>(rest)...)) {}

 private:
  friend detail::access;
  explicit checkpoint_item(detail::item_state state) : state_(std::move(state)) {}

  detail::item_state state_;
};

using checkpoint_items = std::vector<checkpoint_item>;

namespace detail {

/// The items with each tree's arrays in its place.
MESHAX_INLINE checkpoint_items without_trees(const checkpoint_items& items,
                                             std::vector<tree_container>* containers = nullptr);

MESHAX_INLINE const std::shared_ptr<cluster>& devices_of_items(const checkpoint_items& items, std::string_view call);

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/item.ipp>
#endif

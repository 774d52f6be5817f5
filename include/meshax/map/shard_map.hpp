#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/array/replica_check.hpp>
#include <meshax/map/body_arguments.hpp>
#include <meshax/map/output_list.hpp>

namespace meshax {
namespace detail {

/// Borrowed arrays can give two devices the same memory, which neither may then write.
MESHAX_INLINE void require_own_memory(std::span<const call_array> arguments);

MESHAX_INLINE void check_written(const device_state& self, const body_watch& watch, const call_arrays& call, int i);

/// Whether outputs can take the blocks out of a tree, as they cannot from what std::tie gives.
template <class T>
inline constexpr bool owns_leaves = !std::is_reference_v<T> && !std::is_const_v<T>;
template <template <class...> class Node, class... T>
  requires(tree_node<Node<T...>>::kind == node_kind::fixed || tree_node<Node<T...>>::kind == node_kind::list)
inline constexpr bool owns_leaves<Node<T...>> = (owns_leaves<T> && ...);  // NOLINT(misc-redundant-expression)

/// Calls the body with named arguments, so that it can take them by value or by any reference. Nothing is an empty
/// tuple.
template <class Body, class Device, class... Locals>
auto call_body(const Body& body, Device& self, Locals&&... locals) {
  using result = std::remove_cvref_t<decltype(body(self, locals...))>;
  if constexpr (std::is_void_v<result>) {
    body(self, locals...);
    return std::tuple<>();
  } else if constexpr (owns_leaves<result>) {
    return body(self, locals...);
  } else {
    return tree_map([](const auto& leaf) { return leaf; }, body(self, locals...));
  }
}

template <class Mesh, class Body, class... Arguments>
constexpr bool check_body() {
  constexpr bool callable = std::is_invocable_v<const Body&, device<Mesh>&,
                                                decltype(local_argument(std::declval<const Arguments&>(), 0))&...>;
  static_assert(callable,
                "meshax: shard_map cannot call body(device, arguments...); unless an error above says why, give the "
                "body the device first and then one parameter for each argument, and do not make it mutable");
  return callable;
}

/// `Specs` is a spec_tree for what the body returns.
template <author By, class Specs, class Mesh, class Body, class... Arguments>
auto run_shard_map(const Mesh& on, const Body& body, const Arguments&... arguments) {
  using results = decltype(call_body(body, std::declval<device<Mesh>&>(), local_argument(arguments, 0)...));
  if constexpr (check_outputs<Mesh, Specs, results>()) {
    using given = arrays_in<Arguments...>;
    using list = array_arguments<given::fixed, given::count>;
    using made = decltype(pair_with_specs<block_leaves, Specs, results>());
    const mesh_state& state = access::state(on);
    list listed(std::integral_constant<author, By>{}, arguments...);
    for (const call_array& one : listed.arrays) require_on_mesh(state, *one.array, one.position);
    if constexpr ((is_into<Arguments> || ...)) require_own_memory(listed.arrays);
    std::conditional_t<tree_leaves<whole_tree, results>::fixed, fixed_outputs<By, made>, output_list> outputs(on);
    const auto describe = [&](const list& same) {
      return call_arrays{same.arrays, listed.verdicts.data(),
                         (outputs_make_claims<By, Mesh>(made{}) || ... || makes_claims<By, Arguments>()),
                         !std::is_empty_v<Body> || given::count != given::types::size,
                         By == author::caller ? claimant::shard_map : claimant::map};
    };

    std::optional<results> form;  // The first device's, without its blocks.
    for_each_device(on, [&](int i, device<Mesh>& self) {
      // Making the list again is faster than reading it from the caller's cache.
      const list mine(std::integral_constant<author, By>{}, arguments...);
      const call_arrays call = describe(mine);
      constexpr mesh_bits bits = bit_of_each(typename Mesh::axes_type{});
      body_watch watch(access::state(self), call, i, bits);
      results blocks = call_body(body, self, local_argument(arguments, i)...);
      if constexpr ((is_into<Arguments> || ...)) check_written(access::state(self), watch, call, i);
      if constexpr (!tree_leaves<whole_tree, results>::fixed) outputs.template expect<By, Specs>(self, on, blocks);
      call_output* next = outputs.all.data();
      map_leaves<whole_tree>(tree_path{"shard_map"}, output_keeper{access::state(self), watch, next, i}, blocks);
      if (i == 0) form.emplace(std::move(blocks));
    });
    for (const call_output& output : outputs.all) output.array.place_if_local("shard_map's output");
    settle_claims(state, describe(listed), outputs.all);
    if constexpr (made::size > 0) {
      call_output* next = outputs.all.data();
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): every process has a first device
      return map_with_specs<block_leaves, Specs>(tree_path{"shard_map"}, output_taker<Mesh>{next}, *form);
    }
  }
}

/// Several specs are those of a tuple.
template <class... Specs>
struct specs_together {
  using type = std::tuple<std::remove_cvref_t<Specs>...>;
};
template <class Specs>
struct specs_together<Specs> : std::remove_cvref<Specs> {};

template <class... Specs, class Mesh, class Body, class... Arguments>
auto checked_shard_map(const Mesh& on, const Body& body, const Arguments&... arguments) {
  if constexpr (check_one_mesh<Mesh>(typename arrays_in<Arguments...>::types{})) {
    if constexpr (check_body<Mesh, Body, Arguments...>())
      return run_shard_map<author::caller, typename specs_together<Specs...>::type>(on, body, arguments...);
  }
}

template <class... Arguments>
constexpr bool check_meshless() {
  using given = arrays_in<Arguments...>;
  if constexpr (!check_containers(typename given::types{})) {
    return false;
  } else if constexpr (given::count == 0) {
    static_assert(given::count > 0,
                  "meshax: no argument is a sharded_array; put host data on the mesh with shard<Spec>(mesh, data), or "
                  "name the mesh: shard_map<...>(mesh, body). A struct of arrays needs BOOST_HANA_DEFINE_STRUCT");
    return false;
  } else {
    return check_one_mesh<typename decltype(first_mesh_type(typename given::types{}))::type>(typename given::types{});
  }
}

}  // namespace detail

/// Returns a function that calls `body(device, arguments...)` once on each device of the mesh, all at the same time.
/// An array arrives as its read-only local block, `into(array)` as a writable one, a tree of arrays as the tree of
/// those, and anything else as a const reference. The body returns nothing, a block or a tree of blocks, and the call
/// returns the same of arrays; several output specs are those of a tuple. The call returns when every body has; on a
/// GPU their work may still be enqueued.
template <spec_tree... OutputSpecs, device_mesh Mesh, std::move_constructible Body>
auto shard_map(const Mesh& on, Body body) {
  return [on, body = std::move(body)]<class... Arguments>(const Arguments&... arguments) {
    if constexpr (detail::check_containers(typename detail::arrays_in<Arguments...>::types{}))
      return detail::checked_shard_map<OutputSpecs...>(on, body, arguments...);
  };
}

/// The same on the mesh of the array arguments.
template <spec_tree... OutputSpecs, std::move_constructible Body>
auto shard_map(Body body) {
  return [body = std::move(body)]<class... Arguments>(const Arguments&... arguments) {
    if constexpr (detail::check_meshless<Arguments...>())
      return detail::checked_shard_map<OutputSpecs...>(detail::first_mesh(arguments...), body, arguments...);
  };
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/shard_map.ipp>
#endif

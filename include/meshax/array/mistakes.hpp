#pragma once

// Habits from NumPy and JAX that blocks and arrays do not serve. Each overload is an error that names the fix.

#include <iosfwd>
#include <type_traits>

#include <meshax/array/shard.hpp>
#include <meshax/core/mistake.hpp>

namespace meshax {
namespace detail {

template <class T>
concept device_data = any_block<T> || mesh_array<T>;

template <class T>
concept data_or_number = device_data<T> || std::is_arithmetic_v<T>;

template <class A, class B>
concept data_operands = data_or_number<A> && data_or_number<B> && (device_data<A> || device_data<B>);

template <class A, class B = A>
using data_operand = std::conditional_t<device_data<A>, A, B>;

template <class Data>
Data no_arithmetic() {
  static_assert(never<Data>,
                "meshax: blocks and arrays have no arithmetic; write it for one element and vmap that, as in "
                "vmap(add{})(a, b), or name the axes with xmap, whose values have it");
  return stand_in<Data>();
}

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a function's name
#define MESHAX_DETAIL_NO_UNARY(name)   \
  template <detail::device_data A>     \
  A name(const A&) {                   \
    return detail::no_arithmetic<A>(); \
  }
#define MESHAX_DETAIL_NO_BINARY(name)                           \
  template <class A, class B>                                   \
    requires detail::data_operands<A, B>                        \
  detail::data_operand<A, B> name(const A&, const B&) {         \
    return detail::no_arithmetic<detail::data_operand<A, B>>(); \
  }
// NOLINTEND(bugprone-macro-parentheses)

MESHAX_DETAIL_NO_UNARY(operator-)
MESHAX_DETAIL_NO_UNARY(abs)
MESHAX_DETAIL_NO_UNARY(exp)
MESHAX_DETAIL_NO_UNARY(log)
MESHAX_DETAIL_NO_UNARY(sqrt)
MESHAX_DETAIL_NO_BINARY(operator+)
MESHAX_DETAIL_NO_BINARY(operator-)
MESHAX_DETAIL_NO_BINARY(operator*)
MESHAX_DETAIL_NO_BINARY(operator/)
MESHAX_DETAIL_NO_BINARY(operator+=)
MESHAX_DETAIL_NO_BINARY(operator-=)
MESHAX_DETAIL_NO_BINARY(operator*=)
MESHAX_DETAIL_NO_BINARY(operator/=)
MESHAX_DETAIL_NO_BINARY(max)
MESHAX_DETAIL_NO_BINARY(min)

#undef MESHAX_DETAIL_NO_UNARY
#undef MESHAX_DETAIL_NO_BINARY

template <detail::device_data Data>
std::ostream& operator<<(std::ostream& out, const Data& /*values*/) {
  static_assert(detail::never<Data>,
                "meshax: the elements are on a device; print those of to_host(array) or to_host(device, block), or "
                "print visualize_array_sharding(array)");
  return out;
}

template <class... Given>
auto shard(detail::anything /*first*/, detail::anything /*second*/ = 0, detail::anything /*third*/ = 0) {
  static_assert(
      detail::never<Given...>,
      "meshax: write shard<spec<data, none>>(mesh, host_data), with a spec, the mesh, and then a container or "
      "an mdspan; to move an array that is already on the mesh, use reshard<Spec>(array)");
}

template <class... Given>
auto make_mesh(detail::anything_or_list /*first*/ = {}, detail::anything_or_list /*second*/ = {},
               detail::anything_or_list /*third*/ = {}) {
  static_assert(detail::never<Given...>,
                "meshax: write make_mesh<data, model>(devices, {4, 2}), with a tag for each axis, and devices from "
                "with_devices, cpu::devices or gpu::devices");
}

template <class... Given>
auto concatenate(detail::anything_or_list /*first*/, detail::anything_or_list /*second*/ = {},
                 detail::anything_or_list /*third*/ = {}, detail::anything_or_list /*fourth*/ = {}) {
  static_assert(detail::never<Given...>,
                "meshax: write concatenate(a, b, along{1}) in a shard_map body, with blocks, or with one std::vector "
                "of them");
}

#define MESHAX_DETAIL_NEEDS_PLACE(name)                                                                            \
  template <class... Given>                                                                                        \
  auto name(detail::anything_or_list, detail::anything_or_list = {}, detail::anything_or_list = {},                \
            detail::anything_or_list = {}) {                                                                       \
    static_assert(detail::never<Given...>, "meshax: write " #name                                                  \
                                           "<T, Spec>(mesh, {rows, columns}) for an "                              \
                                           "array, or in a body " #name "<T>(device, rows, columns) for a block"); \
  }

MESHAX_DETAIL_NEEDS_PLACE(empty)
MESHAX_DETAIL_NEEDS_PLACE(zeros)

#undef MESHAX_DETAIL_NEEDS_PLACE

#define MESHAX_DETAIL_NO_TREE(name)                                                                              \
  template <class... Given, class Tree, class... Rest>                                                           \
    requires(array_tree<Tree> || block_tree<Tree>)                                                               \
  Tree name(const Tree&, const Rest&...) {                                                                       \
    static_assert(detail::never<Tree>, "meshax: " #name                                                          \
                                       " takes no container of arrays or blocks; call it for each with "         \
                                       "tree_map([](const auto& leaf) { return " #name "(leaf); }, container)"); \
    return detail::stand_in<Tree>();                                                                             \
  }

MESHAX_DETAIL_NO_TREE(copy)
MESHAX_DETAIL_NO_TREE(empty_like)
MESHAX_DETAIL_NO_TREE(layout_of)
MESHAX_DETAIL_NO_TREE(visualize_array_sharding)
MESHAX_DETAIL_NO_TREE(zeros_like)

#undef MESHAX_DETAIL_NO_TREE

template <class... Over, class... Name>
  requires(std::is_convertible_v<const Name&, const char*> && ...)
int axis_index(const Name&... /*name*/) {
  static_assert(detail::never<Over...>,
                "meshax: give the axis as a tag, and the body's device: axis_index<data>(device)");
  return 0;
}

template <class... Over, class... Name>
  requires(std::is_convertible_v<const Name&, const char*> && ...)
int axis_size(const Name&... /*name*/) {
  static_assert(detail::never<Over...>,
                "meshax: give the axis as a tag, and a device or a mesh: axis_size<data>(device)");
  return 1;
}

}  // namespace meshax

#pragma once

// What may follow a collective's arguments, in any order. Each collective says which it takes besides these three:
//
//   into(block)    writes the result into the caller's block, which may be the input
//   index_groups   runs within groups of the axes' devices
//   async          returns a `pending` without waiting for the transfers

#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include <meshax/core/into.hpp>
#include <meshax/core/shape.hpp>

namespace meshax {

/// Splits the devices along a collective's axes into groups, by index: `index_groups{{{0, 1}, {2, 3}}}`. Every index
/// appears once. The result still varies along the axes.
struct index_groups {
  std::vector<std::vector<int>> groups;
};

namespace detail {

struct async_option {};
struct tiled_option {};
struct exclusive_option {};

/// Marks the exchange of a part of a tree.
struct tree_option {
  std::uint64_t structure;
  std::string_view type;
};

}  // namespace detail

inline constexpr detail::async_option async{};

/// Joins or cuts an existing dimension, instead of adding or removing one.
inline constexpr detail::tiled_option tiled{};

/// Leaves a device's own block out of its prefix.
inline constexpr detail::exclusive_option exclusive{};

namespace detail {

template <class Option, class... Options>
// NOLINTNEXTLINE(misc-redundant-expression): the sides are equal only where an option repeats.
inline constexpr bool has_option = (std::is_same_v<Option, Options> || ...);

template <class Option, class... Options>
const Option* find_option(const Options&... options) {
  if constexpr (has_option<Option, Options...>) {
    return &std::get<const Option&>(std::tie(options...));
  } else {
    return nullptr;
  }
}

template <class... Options>
int dimension_in(const Options&... options) {
  const along* given = find_option<along>(options...);
  return given == nullptr ? 0 : given->dimension;
}

}  // namespace detail

/// One of the options that every collective takes, or one of `Extra`.
template <class O, class... Extra>
concept collective_option =
    detail::is_into<O> || detail::has_option<O, index_groups, detail::async_option, detail::tree_option, Extra...>;

}  // namespace meshax

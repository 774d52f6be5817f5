#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

namespace meshax {

/// The size of an axis that is known only at run time. Given to make_mesh, it means "whatever is left".
inline constexpr int dynamic_size = -1;

namespace detail {

template <std::size_t N>
struct axis_name {
  constexpr axis_name(const char (&literal)[N]) {
    for (std::size_t i = 0; i < N; ++i) text[i] = literal[i];
  }
  char text[N] = {};
};

struct axis_base {};

}  // namespace detail

/// Names an axis: `struct data : axis<"data"> {};`. Derive a tag, because nvcc cannot launch a kernel whose name holds
/// a string. `Size` is the number of devices along a mesh's axis, or of indices along any other.
template <detail::axis_name Name, int Size = dynamic_size>
struct axis : detail::axis_base {
  static_assert(Size == dynamic_size || Size > 0,
                "meshax: an axis has at least one device; omit the size to set it at run time");
  static constexpr int static_size = Size;
  static constexpr std::string_view name() { return Name.text; }
};

template <class A>
concept axis_tag = std::is_base_of_v<detail::axis_base, A>;

/// Several axes that act as one. The first is the major one: its index changes most slowly.
template <axis_tag... Axes>
struct axes {};

/// In a spec: every device holds the whole dimension.
struct none {};

namespace detail {

template <class T>
inline constexpr bool is_axes = false;
template <class... A>
inline constexpr bool is_axes<axes<A...>> = true;

}  // namespace detail

/// One axis, or `axes<...>`.
template <class A>
concept axis_selection = axis_tag<A> || detail::is_axes<A>;

/// In a spec: the dimension is cut over these axes, and each block has its own length.
template <axis_selection... Axes>
struct ragged {};

namespace detail {

template <class T>
inline constexpr bool is_ragged = false;
template <class... A>
inline constexpr bool is_ragged<ragged<A...>> = true;

}  // namespace detail

template <class E>
concept spec_entry = axis_selection<E> || std::is_same_v<E, none> || detail::is_ragged<E>;

/// How an array lies on a mesh: one entry a dimension. It is replicated over the axes that no entry names.
template <spec_entry... Entries>
struct spec {
  static constexpr std::size_t rank = sizeof...(Entries);
};

namespace detail {

template <class T>
inline constexpr bool is_spec = false;
template <class... E>
inline constexpr bool is_spec<spec<E...>> = true;

}  // namespace detail

template <class S>
concept partition_spec = detail::is_spec<S>;

}  // namespace meshax

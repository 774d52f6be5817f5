#pragma once

// The standard containers as nodes of a tree. A `tree_node` has a `kind`, the types of its `children`, and
// `with<N...>`, the same container of other types. A fixed one also has `names`, `child<I>(node)` and
// `path<I>(parent)`.

#include <array>
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/core/bundle.hpp>
#include <meshax/core/tree/path.hpp>

namespace meshax::detail {

template <class... T>
struct type_list {
  static constexpr std::size_t size = sizeof...(T);

  template <class... More>
  type_list<T..., More...> operator+(type_list<More...> /*more*/) const {
    return {};
  }
};

template <class... Lists>
struct concatenated {
  using type = decltype((type_list<>{} + ... + Lists{}));
};

template <std::size_t I, class List>
struct type_at;
template <std::size_t I, class... T>
struct type_at<I, type_list<T...>> : std::tuple_element<I, std::tuple<T...>> {};

/// The types say how many children a fixed node has. Those of a list or a map have one type.
enum class node_kind { leaf, fixed, list, map };

template <class T>
struct tree_node {
  static constexpr node_kind kind = node_kind::leaf;
  using children = type_list<>;
  using names = void;
};

template <class T>
using node_traits = tree_node<std::remove_cvref_t<T>>;

template <class T, std::size_t I>
using child_type = typename type_at<I, typename node_traits<T>::children>::type;

template <class... T>
struct numbered_node {
  static constexpr node_kind kind = node_kind::fixed;
  using children = type_list<std::remove_cvref_t<T>...>;
  using names = void;

  MESHAX_PICKS_SIDE
  template <std::size_t I, class Node>
  MESHAX_HOST_DEVICE static auto& child(Node& node) {
    using std::get;
    return get<I>(node);
  }

  template <std::size_t I>
  static tree_path path(const tree_path& parent) {
    return parent.at_index(I);
  }
};

// Named, because to nvcc 12.4 the same expression is false for a local alias of a decltype.
template <class T>
concept tuple_like = requires { std::tuple_size<T>::value; };

template <class T, std::size_t Size>
concept tuple_of_size = tuple_like<T> && std::tuple_size<T>::value == Size;

/// Tuples and pairs, of std and of cuda::std.
template <template <class...> class Tuple, class... T>
  requires tuple_of_size<Tuple<T...>, sizeof...(T)>
struct tree_node<Tuple<T...>> : numbered_node<T...> {
  template <class... N>
  using with = Tuple<N...>;
};

template <class... N>
struct array_or_tuple {
  using type = std::tuple<N...>;
};
template <class First, class... Rest>
  requires(std::is_same_v<First, Rest> && ...)
struct array_or_tuple<First, Rest...> {
  using type = std::array<First, 1 + sizeof...(Rest)>;
};

template <class T, class Positions>
struct array_node;
template <class T, std::size_t... I>
struct array_node<T, std::index_sequence<I...>> : numbered_node<typename slot<I, T>::type...> {
  template <class... N>
  using with = typename array_or_tuple<N...>::type;
};

template <class T, std::size_t Size>
struct tree_node<std::array<T, Size>> : array_node<T, std::make_index_sequence<Size>> {};

template <class T, class Allocator>
struct tree_node<std::vector<T, Allocator>> {
  static constexpr node_kind kind = node_kind::list;
  using children = type_list<T>;
  using names = void;

  template <class N>
  using with = std::conditional_t<std::is_same_v<N, T>, std::vector<T, Allocator>, std::vector<N>>;
};

// Maps are recognised by their members, so that programs without one need not include them.
template <class M>
concept unique_map = requires(const M& map, const typename M::key_type& key) {
  typename M::mapped_type;
  map.at(key);
};

template <class T, bool Sorted>
struct map_node {
  static constexpr node_kind kind = node_kind::map;
  static constexpr bool sorted = Sorted;
  using children = type_list<T>;
  using names = void;
};

template <template <class...> class Map, class Key, class T, class Less, class Allocator>
  requires unique_map<Map<Key, T, Less, Allocator>> && requires { typename Map<Key, T, Less, Allocator>::key_compare; }
struct tree_node<Map<Key, T, Less, Allocator>> : map_node<T, true> {
  template <class N>
  using with = Map<Key, N, Less>;
};

template <template <class...> class Map, class Key, class T, class Hash, class Equal, class Allocator>
  requires unique_map<Map<Key, T, Hash, Equal, Allocator>> &&
           requires { typename Map<Key, T, Hash, Equal, Allocator>::hasher; }
struct tree_node<Map<Key, T, Hash, Equal, Allocator>> : map_node<T, false> {
  template <class N>
  using with = Map<Key, N, Hash, Equal>;
};

}  // namespace meshax::detail

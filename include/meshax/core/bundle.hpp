#pragma once

#include <cstddef>
#include <utility>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A tuple that kernels can take and that compiles quickly: `bundle<slot<0, A>, slot<1, B>>`.
template <std::size_t I, class T>
struct slot {
  using type = T;
  static constexpr std::size_t position = I;
  T item;
};

template <class... Slots>
struct bundle : Slots... {};

template <class Positions, class... T>
struct numbered;
template <std::size_t... I, class... T>
struct numbered<std::index_sequence<I...>, T...> {
  using type = bundle<slot<I, T>...>;
};

template <class... T>
using bundle_of = typename numbered<std::index_sequence_for<T...>, T...>::type;

/// For the host alone, since the items may have host-only copy constructors.
template <class... T>
bundle_of<T...> make_bundle(const T&... items) {
  return {{items}...};
}

template <class Slot>
MESHAX_HOST_DEVICE const typename Slot::type& item_in(const Slot& holder) {
  return holder.item;
}

template <std::size_t I, class T>
MESHAX_HOST_DEVICE auto& item_at(slot<I, T>& holder) {
  return holder.item;
}
template <std::size_t I, class T>
MESHAX_HOST_DEVICE auto& item_at(const slot<I, T>& holder) {
  return holder.item;
}

}  // namespace meshax::detail

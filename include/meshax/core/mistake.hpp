#pragma once

// For overloads whose only job is to turn a natural mistake into one readable error.

#include <concepts>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A parameter that takes anything, and so badly that any overload which fits is preferred.
struct anything {
  template <class T>
  anything(const T& /*value*/) {}
};

/// The same for braced lists too. Another parameter must then tell the overloads apart.
struct anything_or_list {
  template <class... T>
  anything_or_list(const T&... /*values*/) {}
};

/// False, once the template that names it is instantiated.
template <class... T>
inline constexpr bool never = sizeof...(T) + 1 == 0;

/// Whether T is what an `async` collective returns.
template <class T>
concept unfinished = requires(T& value) { value.wait().extent(0); };

/// A result of the type that the caller expects, so that no second error follows.
template <class T>
T stand_in();

}  // namespace meshax::detail

// For a class whose `value_type`s are on a device.
#define MESHAX_DETAIL_NO_INDEXING(fix)                                                \
  template <std::integral... I>                                                       \
  value_type& operator()(index_t, I...) const {                                       \
    static_assert(detail::never<I...>, "meshax: the elements are on a device; " fix); \
    return detail::stand_in<value_type&>();                                           \
  }                                                                                   \
  template <std::integral I>                                                          \
  value_type& operator[](I index) const {                                             \
    return (*this)(index, index);                                                     \
  }

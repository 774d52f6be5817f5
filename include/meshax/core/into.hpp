#pragma once

#include <type_traits>

#include <meshax/core/config.hpp>

namespace meshax {
namespace detail {

template <class Target>
struct into_argument {
  Target& target;
};

template <class T>
inline constexpr bool is_into = false;
template <class Target>
inline constexpr bool is_into<into_argument<Target>> = true;

/// The type of an argument, or of its target.
template <class Argument>
struct without_into {
  using type = Argument;
};
template <class Target>
struct without_into<into_argument<Target>> {
  using type = std::remove_const_t<Target>;
};

template <class Argument>
const auto& target_or_value(const Argument& argument) {
  if constexpr (is_into<Argument>) {
    return argument.target;
  } else {
    return argument;
  }
}

}  // namespace detail

/// Marks an argument that a call writes to, instead of allocating its result. Use it within the call's expression.
template <class Target>
MESHAX_HOST_DEVICE detail::into_argument<std::remove_reference_t<Target>> into(Target&& target) {
  return {target};
}

}  // namespace meshax

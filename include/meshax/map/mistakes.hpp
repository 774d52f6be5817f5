#pragma once

// Maps that are written as in JAX. Each overload is an error that names the fix.

#include <type_traits>

#include <meshax/core/mistake.hpp>
#include <meshax/simd/instruction_set.hpp>

namespace meshax {
namespace detail {

/// Lets the call that follows compile.
struct mistaken_map {
  template <class... Arguments>
  void operator()(const Arguments&... /*arguments*/) const {}
};

}  // namespace detail

template <class... Given>
auto shard_map(detail::anything /*first*/, detail::anything /*second*/ = 0, detail::anything /*third*/ = 0,
               detail::anything /*fourth*/ = 0) {
  static_assert(detail::never<Given...>,
                "meshax: write shard_map<spec<data, none>>(body)(arrays...), with a spec for each output; the mesh and "
                "the input specs come from the arrays, or else the mesh goes before the body");
  return detail::mistaken_map{};
}

inline namespace MESHAX_SIMD_NAMESPACE {

template <class... Given>
auto vmap(detail::anything /*first*/, detail::anything /*second*/ = 0, detail::anything /*third*/ = 0) {
  static_assert(detail::never<Given...>,
                "meshax: write vmap<in_axes<1, broadcast>, out_axes<0>>(f)(arrays...): the axes are template "
                "arguments, and the arrays go in a second call");
  return detail::mistaken_map{};
}

template <int First, int... Rest>
auto vmap(detail::anything /*function*/, detail::anything /*options*/ = 0) {
  static_assert(detail::never<std::integral_constant<int, First>>,
                "meshax: put the mapped dimensions in in_axes: vmap<in_axes<1, broadcast>>(f)");
  return detail::mistaken_map{};
}

template <class... Given>
auto pmap(detail::anything /*first*/, detail::anything /*second*/ = 0, detail::anything /*third*/ = 0) {
  static_assert(detail::never<Given...>,
                "meshax: write pmap<data>(mesh, f)(arrays...), with the mesh and the axis to spread over; for an axis "
                "name, write pmap<data, named<i>>");
  return detail::mistaken_map{};
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax

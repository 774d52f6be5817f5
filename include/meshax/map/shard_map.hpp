#pragma once

#include <array>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include <meshax/array/make_block.hpp>
#include <meshax/array/replica_check.hpp>
#include <meshax/array/replica_claims.hpp>
#include <meshax/array/sharded_array.hpp>

namespace meshax {
namespace detail {

/// The mesh type of an argument, or void if it is not an array.
template <class Argument>
struct mesh_of {
  using type = void;
};
template <class T, class Spec, class Mesh>
struct mesh_of<sharded_array<T, Spec, Mesh>> {
  using type = Mesh;
};
template <class Target>
struct mesh_of<into_argument<Target>> : mesh_of<std::remove_const_t<Target>> {};

template <class Argument>
inline constexpr bool is_on_mesh = !std::is_void_v<typename mesh_of<Argument>::type>;

template <class Argument>
const auto& array_in(const Argument& argument) {
  if constexpr (is_into<Argument>) {
    return argument.target;
  } else {
    return argument;
  }
}

template <class First, class... Rest>
auto first_mesh(const First& first, const Rest&... rest) {
  if constexpr (is_on_mesh<First>) {
    return array_in(first).mesh();
  } else {
    return first_mesh(rest...);
  }
}

template <class Argument>
void require_on_mesh(const mesh_state& on, const Argument& argument, int position) {
  if constexpr (is_on_mesh<Argument>) {
    const array_state& state = access::state(array_in(argument));
    require(&state.devices() == on.devices.get(), "shard_map: argument ", position, " lies on other devices");
    require(state.mesh == on, "shard_map: argument ", position, " lies on a mesh of other sizes; move it with reshard");
  }
}

// Not a local alias: nvcc would expand that wherever a caller's template names a type that comes from it, and g++ then
// refuses the variable template.
template <class Argument, class Array>
using element_in_body =
    std::conditional_t<is_into<Argument>, typename Array::element_type, const typename Array::value_type>;

/// What the body gets for an argument.
template <class Argument>
decltype(auto) local_argument(const Argument& argument, int i) {
  if constexpr (is_on_mesh<Argument>) {
    using array = std::remove_cvref_t<decltype(array_in(argument))>;
    if constexpr (is_into<Argument>) {
      static_assert(!std::is_const_v<std::remove_reference_t<decltype(argument.target)>>,
                    "meshax: the array given to into() is const");
    }
    return access::make<
        block_of<element_in_body<Argument, array>, typename array::spec_type, typename array::mesh_type>>(
        access::state(array_in(argument)).locals[i]);
  } else {
    static_assert(!is_into<Argument>, "meshax: shard_map writes only into a sharded_array; capture anything else");
    return argument;
  }
}

/// The library's own bodies keep their claims by construction, unless they use host values that differ between
/// processes.
enum class author { caller, library, library_with_host_values };

template <author By, class Array>
call_array written_array(const array_state& state) {
  // No `if constexpr`: nvcc's passes disagree on whether a lambda is empty, and both must instantiate the kernel.
  const digest_function digest =
      digest_for<typename Array::value_type, typename Array::spec_type, typename Array::mesh_type>();
  return {&state, true, By == author::library ? nullptr : digest};
}

template <author By, class Argument>
call_array call_array_of([[maybe_unused]] const Argument& argument) {
  if constexpr (!is_on_mesh<Argument>) {
    return {};
  } else if constexpr (is_into<Argument>) {
    return written_array<By, std::remove_cvref_t<decltype(argument.target)>>(access::state(argument.target));
  } else {
    return {&access::state(argument)};
  }
}

template <author By, class Mesh, class... Specs, class... Results, class... Arguments>
auto list_arrays(std::type_identity<std::tuple<Results...>> /*results*/, [[maybe_unused]] const array_state* next,
                 const Arguments&... arguments) {
  return std::array<call_array, sizeof...(Arguments) + sizeof...(Specs)>{
      call_array_of<By>(arguments)...,
      written_array<By, sharded_array<typename Results::value_type, Specs, Mesh>>(*next++)...};
}

/// Borrowed arrays can give two devices the same memory, which neither may then write.
MESHAX_INLINE void require_own_memory(std::span<const call_array> arguments);

MESHAX_INLINE void check_written(const device_state& self, const body_watch& watch,
                                 std::span<const call_array> arguments, int i);

// Named, because to nvcc 12.4 the same expression is false for a local alias of a decltype.
template <class T>
concept tuple_like = requires { std::tuple_size<T>::value; };

/// Calls the body with named arguments, so that it can take them by value or by any reference, and gives its results as
/// a tuple.
template <class Body, class Device, class... Locals>
auto call_body(const Body& body, Device& self, Locals&&... locals) {
  using result = std::remove_cvref_t<decltype(body(self, locals...))>;
  if constexpr (std::is_void_v<result>) {
    body(self, locals...);
    return std::tuple<>();
  } else if constexpr (tuple_like<result>) {
    return std::apply([](auto&&... blocks) { return std::make_tuple(std::forward<decltype(blocks)>(blocks)...); },
                      body(self, locals...));
  } else {
    return std::tuple<result>(body(self, locals...));
  }
}

template <class Mesh, class Spec, class Result>
constexpr bool check_output() {
  if constexpr (!any_block<Result>) {
    static_assert(any_block<Result>, "meshax: a shard_map body returns nothing, a block, or a tuple of blocks");
    return false;
  } else if constexpr (check_spec<Spec, Result::rank, Mesh>()) {
    constexpr bool honest = is_subset<typename Result::varying_type, Spec>;
    static_assert(
        honest,
        "meshax: the output spec claims a replication that the block lacks: it may vary along an axis that "
        "the spec omits; name that axis in the spec, or remove it with psum, all_gather or assume_replicated");
    return honest;
  } else {
    return false;
  }
}

template <class Mesh, class... Specs, class... Results>
constexpr bool check_outputs(std::type_identity<std::tuple<Results...>> /*results*/) {
  if constexpr (sizeof...(Specs) == sizeof...(Results)) {
    return (check_output<Mesh, Specs, Results>() && ...);
  } else {
    static_assert(sizeof...(Specs) == sizeof...(Results),
                  "meshax: give shard_map one output spec for each block that the body returns");
    return false;
  }
}

/// An output takes over a block that nothing else refers to, and copies any other, so that arrays never alias.
MESHAX_INLINE void keep_output(const device_state& self, const body_watch& watch, std::size_t k, array_state& output,
                               int i, block_state result);
MESHAX_INLINE void keep_output(const device_state& self, const body_watch& watch, std::size_t k, array_state& output,
                               int i, strided_state result);

template <class Mesh, class... Specs, class... Results>
auto type_outputs(std::type_identity<std::tuple<Results...>> /*results*/, [[maybe_unused]] array_state* next) {
  [[maybe_unused]] const auto take = [&] { return std::move(*next++); };
  // Braces fix the order of evaluation.
  return std::tuple<sharded_array<typename Results::value_type, Specs, Mesh>...>{
      access::make<sharded_array<typename Results::value_type, Specs, Mesh>>(take())...};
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

template <author By, class... Specs, class Mesh, class Body, class... Arguments>
auto run_shard_map(const Mesh& on, const Body& body, const Arguments&... arguments) {
  using results = decltype(call_body(body, std::declval<device<Mesh>&>(), local_argument(arguments, 0)...));
  if constexpr (check_outputs<Mesh, Specs...>(std::type_identity<results>{})) {
    const mesh_state& state = access::state(on);
    [[maybe_unused]] int position = 0;
    (require_on_mesh(state, arguments, position++), ...);
    std::array<array_state, sizeof...(Specs)> outputs{array_state(state, sharding_on<Specs>(on))...};
    constexpr std::size_t count = sizeof...(Arguments);
    constexpr bool captures = !std::is_empty_v<Body> || !(is_on_mesh<Arguments> && ...);
    constexpr claimant by = By == author::caller ? claimant::shard_map : claimant::map;
    const auto listed = list_arrays<By, Mesh, Specs...>(std::type_identity<results>{}, outputs.data(), arguments...);
    if constexpr ((is_into<Arguments> || ...)) require_own_memory({listed.data(), count});
    std::array<claim_verdict, count + sizeof...(Specs)> verdicts;
    for_each_device(on, [&](int i, device<Mesh>& self) {
      // Making the list again is faster than reading it from the caller's cache.
      const auto mine = list_arrays<By, Mesh, Specs...>(std::type_identity<results>{}, outputs.data(), arguments...);
      constexpr mesh_bits bits = bit_of_each(typename Mesh::axes_type{});
      body_watch watch(access::state(self), {mine, verdicts.data(), count, captures, by}, i, bits);
      results blocks = call_body(body, self, local_argument(arguments, i)...);
      if constexpr ((is_into<Arguments> || ...)) check_written(access::state(self), watch, {mine.data(), count}, i);
      [[maybe_unused]] std::size_t next = 0;
      std::apply(
          [&](auto&... each) {
            ((keep_output(access::state(self), watch, count + next, outputs[next], i, std::move(access::state(each))),
              ++next),
             ...);
          },
          blocks);
    });
    for (const array_state& output : outputs) output.place_if_local("shard_map's output");
    settle_claims(state, {listed, verdicts.data(), count, captures, by});
    [[maybe_unused]] auto arrays = type_outputs<Mesh, Specs...>(std::type_identity<results>{}, outputs.data());
    if constexpr (sizeof...(Specs) == 1) {
      return std::get<0>(std::move(arrays));
    } else if constexpr (sizeof...(Specs) > 1) {
      return arrays;
    }
  }
}

template <class Mesh, class... Arguments>
constexpr bool check_one_mesh() {
  constexpr bool one = ((!is_on_mesh<Arguments> || std::is_same_v<typename mesh_of<Arguments>::type, Mesh>) && ...);
  static_assert(one, "meshax: the arguments lie on different meshes; move them onto one with reshard");
  return one;
}

template <class... Specs, class Mesh, class Body, class... Arguments>
auto checked_shard_map(const Mesh& on, const Body& body, const Arguments&... arguments) {
  if constexpr (check_one_mesh<Mesh, Arguments...>()) {
    if constexpr (check_body<Mesh, Body, Arguments...>())
      return run_shard_map<author::caller, Specs...>(on, body, arguments...);
  }
}

}  // namespace detail

/// Returns a function that calls `body(device, arguments...)` once on each device of the mesh, all at the same time.
/// An array arrives as its read-only local block, `into(array)` as a writable one, and anything else as a const
/// reference. The body returns one block for each output spec, and the call returns them as arrays: none, one or a
/// tuple. The call returns when every body has; on a GPU their work may still be enqueued.
template <partition_spec... OutputSpecs, device_mesh Mesh, std::move_constructible Body>
auto shard_map(const Mesh& on, Body body) {
  return [on, body = std::move(body)]<class... Arguments>(const Arguments&... arguments) {
    return detail::checked_shard_map<OutputSpecs...>(on, body, arguments...);
  };
}

/// The same on the mesh of the array arguments.
template <partition_spec... OutputSpecs, std::move_constructible Body>
auto shard_map(Body body) {
  return [body = std::move(body)]<class... Arguments>(const Arguments&... arguments) {
    constexpr bool has_mesh = (detail::is_on_mesh<Arguments> || ...);
    static_assert(has_mesh,
                  "meshax: no argument is a sharded_array; put host data on the mesh with shard<Spec>(mesh, data), or "
                  "name the mesh: shard_map<...>(mesh, body)");
    if constexpr (has_mesh)
      return detail::checked_shard_map<OutputSpecs...>(detail::first_mesh(arguments...), body, arguments...);
  };
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/shard_map.ipp>
#endif

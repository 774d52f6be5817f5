#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include <meshax/array/block_use.hpp>

namespace meshax {
namespace detail {

/// What a call of concatenate was given.
struct concatenation {
  std::vector<strided_state> parts;
  int dimension = 0;

  template <class Argument>
  void take([[maybe_unused]] const Argument& argument) {
    if constexpr (any_block<Argument>) {
      parts.emplace_back(access::state(argument));
    } else if constexpr (std::is_same_v<Argument, along>) {
      dimension = argument.dimension;
    }
  }

  MESHAX_INLINE block_state to_new() const;
  MESHAX_INLINE void write_to(const strided_state& target) const;

 private:
  /// Checks the parts.
  MESHAX_INLINE dims joined_shape() const;
};

/// The block that stands for an argument in checks of types: the argument itself, or `First` for an option.
template <class Argument, class First>
using part_type = std::conditional_t<any_block<Argument>, Argument, First>;

template <class First, class... Rest>
constexpr bool check_parts() {
  constexpr bool known = ((any_block<Rest> || std::is_same_v<Rest, along> || is_into<Rest>) && ...) &&
                         (0 + ... + (is_into<Rest> ? 1 : 0)) <= 1;
  constexpr bool alike = ((std::is_same_v<typename part_type<Rest, First>::value_type, typename First::value_type> &&
                           part_type<Rest, First>::rank == First::rank) &&
                          ...);
  static_assert(known, "meshax: concatenate takes blocks, and then along{dimension} and at most one into()");
  static_assert(alike && First::rank >= 1,
                "meshax: concatenate joins blocks of one element type and one rank, which is at least 1; convert "
                "them with vmap, or add a dimension with reshaped");
  return known && alike && First::rank >= 1;
}

template <class Result, class Argument>
void write_if_target([[maybe_unused]] const concatenation& call, [[maybe_unused]] const Argument& argument) {
  if constexpr (is_into<Argument>) {
    if constexpr (check_target<Result, std::remove_reference_t<decltype(argument.target)>>())
      call.write_to(access::state(argument.target));
  }
}

template <class First, class... Rest>
auto join_parts(std::span<const First> firsts, const Rest&... rest) {
  if constexpr (check_parts<First, Rest...>()) {
    using varying = axis_set<typename First::varying_type, typename part_type<Rest, First>::varying_type...>;
    using result = block<typename First::value_type, First::rank, varying, typename First::platform_type>;
    concatenation call;
    for (const First& first : firsts) call.take(first);
    (call.take(rest), ...);
    if constexpr ((is_into<Rest> || ...)) {
      (write_if_target<result>(call, rest), ...);
    } else {
      return access::make<result>(call.to_new());
    }
  }
}

}  // namespace detail

/// Joins blocks of one device: `concatenate(a, b, c, along{1})`. Their other extents must agree. The result is a new
/// block that varies along the axes of all of them, unless `into(block)` takes it. Does not block.
template <any_block First, class... Rest>
auto concatenate(const First& first, const Rest&... rest) {
  return detail::join_parts(std::span<const First>(&first, 1), rest...);
}

/// The same for a number of blocks that is known only at run time, and is not zero.
template <any_block Block, class... Options>
auto concatenate(const std::vector<Block>& parts, const Options&... options) {
  return detail::join_parts(std::span<const Block>(parts), options...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/concatenate.ipp>
#endif

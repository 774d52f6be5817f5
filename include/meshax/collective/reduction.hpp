#pragma once

// An operator as the collectives carry it, and the element types that the built-in ones take.

#include <type_traits>

#include <meshax/collective/fold.hpp>
#include <meshax/primitives/operators.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// An operator on one element type, on bytes.
struct reduction {
  fold_function fold;
  bool built_in = false;
  data_type type{};  // not `known` where no transport's own reduction gives the same answer
  std::size_t scalar_bytes = 1;
  native_collective::reduction how = native_collective::reduction::sum;
  bool averages = false;

  std::uint64_t identity = 0;  // of a caller's operator
  bool has_state = false;      // which may differ between the devices, and then so may their results

  native_collective call(native_collective::kind what, const std::byte* from, std::byte* to, std::size_t bytes) const {
    return {what, from, to, bytes / scalar_bytes, type, how};
  }
};

template <class Op, class Platform, class Types>
reduction reduction_with(const device_state& self) {
  using S = typename Types::in;
  constexpr bool sums = std::is_same_v<Op, sum_op>;
  // NCCL's sums round or wrap at each hop in the type that travels, and its minimum and maximum drop NaN.
  constexpr bool native = sums ? std::is_same_v<S, typename Types::sum> : std::is_integral_v<S>;
  constexpr data_type type = native ? find_data_type<S>() : data_type{};
  using how = native_collective::reduction;
  constexpr how extreme = std::is_same_v<Op, max_op> ? how::max : how::min;
  return {make_folder<Platform, Types>(self, Op{}), true, type, sizeof(S), sums ? how::sum : extreme};
}

template <class Block, class Op>
auto custom_reduction(const device_state& self, const Op& op) {
  return reduction{.fold = make_folder<typename Block::platform_type, fold_types<typename Block::value_type>>(self, op),
                   .identity = type_fingerprint<Op>(),
                   .has_state = !std::is_empty_v<Op>};
}

/// A sum gives `total_of` the block's elements.
template <class Op, class Block>
reduction built_in_reduction([[maybe_unused]] const device_state& self) {
  if constexpr (!check_reducible<Op, typename Block::value_type>()) {
    return {};
  } else if constexpr (built_in_number<typename Block::value_type>) {
    using S = scalar_of<typename Block::value_type>;
    using out = std::conditional_t<std::is_same_v<Op, sum_op>, total_of<S>, S>;
    return reduction_with<Op, typename Block::platform_type, fold_types<S, sum_of<out>, out>>(self);
  } else {
    return custom_reduction<Block>(self, Op{});
  }
}

/// Gives `mean_of` the block's elements.
template <class Block>
reduction mean_reduction([[maybe_unused]] const device_state& self) {
  if constexpr (check_mean<typename Block::value_type>()) {
    using S = scalar_of<typename Block::value_type>;
    using types = fold_types<S, mean_sum_of<S>, scalar_of<mean_of<typename Block::value_type>>, true>;
    reduction mean = reduction_with<sum_op, typename Block::platform_type, types>(self);
    mean.averages = true;
    return mean;
  } else {
    return {};
  }
}

}  // namespace meshax::detail

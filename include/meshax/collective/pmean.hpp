#pragma once

#include <type_traits>

#include <meshax/collective/psum.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax {
namespace detail {

template <class T>
using mean_of = std::conditional_t<std::is_integral_v<T>, std::conditional_t<sizeof(T) == 8, double, float>, T>;

template <class From, class To>
struct divide_step {
  const From* sums;
  To* means;
  int devices;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    means[i] = static_cast<sum_of<To>>(sums[i]) / static_cast<sum_of<To>>(devices);
  }
};

template <class Block>
void start_mean(collective_call& call) {
  using T = typename Block::value_type;
  using from = scalar_of<T>;
  using to = scalar_of<mean_of<T>>;
  call.make_result(call.input.shape, sizeof(mean_of<T>));
  auto* means = reinterpret_cast<to*>(call.output.data);
  if constexpr (std::is_integral_v<T>) call.output = call.scratch(call.input.shape);
  const divide_step<from, to> divide{reinterpret_cast<const from*>(call.output.data), means, call.group.size()};
  const auto count = static_cast<index_t>(call.output.bytes() / sizeof(from));
  start_all_reduce(call, built_in_reduction<sum_op, Block>(*call.input.backend));
  call.then(
      [&call, count, divide] { for_each_item<typename Block::platform_type>(*call.input.backend, count, divide); });
}

}  // namespace detail

/// psum, divided by the number of devices. As in JAX, the mean of integers is a float, or a double for 64-bit ones.
template <axis_selection... Over, device_mesh Mesh, device_block Block, collective_option... Options>
auto pmean(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::run_collective<detail::axis_list_of<Over...>, detail::outcome::replicated,
                                detail::mean_of<typename Block::value_type>, Block::rank>(
      "pmean", self, values, detail::start_mean<Block>, options...);
}

}  // namespace meshax

#pragma once

#include <meshax/collective/psum.hpp>

namespace meshax {

/// The sum, which cannot wrap and is not rounded to 16 bits, divided by the number of devices. As in JAX, the mean of
/// integers is a float, or a double for 64-bit ones.
template <axis_selection... Over, device_mesh Mesh, any_block Block, collective_option... Options>
auto pmean(const device<Mesh>& self, const Block& values, const Options&... options) {
  return detail::all_reduce<detail::axis_list_of<Over...>, detail::mean_of<typename Block::value_type>>(
      "pmean", self, values, detail::mean_reduction<Block>(detail::access::state(self)), options...);
}

}  // namespace meshax

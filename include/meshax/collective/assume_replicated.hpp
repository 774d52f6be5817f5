#pragma once

#include <meshax/array/replica_check.hpp>

namespace meshax {

/// The same block, on the caller's word that it is equal on every device along `Over`. Nothing moves, and the body's
/// outputs are held to the word. In checked mode it is collective, blocks, and throws if the word is false.
template <axis_selection... Over, device_mesh Mesh, any_block Block>
auto assume_replicated(const device<Mesh>& self, const Block& values) {
  using over = detail::axis_list_of<Over...>;
  const detail::device_state& state = detail::access::state(self);
  detail::require_on(state.context, detail::access::state(values), "assume_replicated");
  detail::note_learnt<over>();
  if (state.context.options().checked) {
    detail::check_replicas(state, detail::packed(detail::access::state(values)),
                           detail::lower_axes<over, typename Mesh::axes_type>(), "assume_replicated: the block");
  }
  return detail::access::make<detail::with_varying<Block, detail::without_axes<typename Block::varying_type, over>>>(
      detail::access::state(values));
}

}  // namespace meshax

#pragma once

#include <meshax/array/shard.hpp>
#include <meshax/collective/collective_call.hpp>

namespace meshax {
namespace detail {

/// A device takes each part that it lacks from the holder with its own replica id, which shares the sending evenly.
inline void move_array(const array_state& from, const array_state& to, std::string_view type) {
  require(&from.devices() == &to.devices(), "reshard: the two meshes are made of different devices");
  const placement& source = from.placed();
  const placement& target = to.placed();
  require(source.shape() == target.shape(), "reshard: an array of shape ", source.shape(),
          " does not fit one of shape ", target.shape());
  from.devices().run([&](int i, device_context& device) {
    collective_call call(device, one_copy_group(source.cut(), device.id()), {"reshard", type, source.shape()},
                         from.locals[i], &to.locals[i]);
    const box held = source.box_of(device.id());
    const box wanted = target.box_of(device.id());
    call.make_result(wanted.shape);
    for (int member = 0; member < call.group.size(); ++member) {
      if (member == call.group.me) continue;
      const box outgoing = intersect(held, target.box_of(call.group.members[member]));
      const box incoming = intersect(wanted, source.box_of(call.group.members[member]));
      if (!outgoing.empty()) call.send_part(member, relative_to(outgoing, held));
      if (!incoming.empty()) call.receive_part(member, relative_to(incoming, wanted));
    }
    call.post();
    const box kept = intersect(held, wanted);
    call.keep_part(relative_to(kept, held), relative_to(kept, wanted));
    call.finish();
  });
}

/// A ragged dimension keeps its lengths if it stays on the same axes, and is cut evenly otherwise.
inline ragged_lengths inherited_lengths(const placement& source, const sharding& cut) {
  ragged_lengths lengths;
  for (int d = 0; d < cut.rank; ++d) {
    if (!cut.ragged[d]) continue;
    const bool stays = source.cut().mesh == cut.mesh && source.cut().over[d] == cut.over[d];
    lengths.emplace_back(cut.blocks(d));
    for (int b = 0; b < cut.blocks(d); ++b) {
      lengths.back()[b] = (stays ? source.span_of(d, b) : block_interval(source.shape()[d], cut.blocks(d), b)).size();
    }
  }
  return lengths;
}

inline array_state resharded(const array_state& from, const mesh_state& on, const sharding& cut,
                             const ragged_lengths& lengths, std::size_t element_bytes, std::string_view type) {
  const placement& source = from.placed();
  array_state to = allocate_array(
      on, placement(cut, source.shape(), lengths.empty() ? inherited_lengths(source, cut) : lengths), element_bytes);
  move_array(from, to, type);
  return to;
}

}  // namespace detail

/// A copy of the array that lies as `Spec` says, on another mesh of the same devices. Each device receives only the
/// bytes that it lacks. Ragged dimensions take their block lengths from `lengths`. Collective, in stream order.
template <partition_spec Spec, device_mesh Mesh, mesh_array Array, block_lengths... Lengths>
auto reshard(const Mesh& on, const Array& array, const Lengths&... lengths) {
  using T = typename Array::value_type;
  if constexpr (detail::check_spec<Spec, Array::rank, Mesh>()) {
    return detail::access::make<sharded_array<T, Spec, Mesh>>(
        detail::resharded(detail::access::state(array), detail::access::state(on), detail::sharding_on<Spec>(on),
                          detail::collect_lengths<Spec>(lengths...), sizeof(T), detail::type_name<T>()));
  }
}

/// The same on the array's own mesh.
template <partition_spec Spec, mesh_array Array, block_lengths... Lengths>
auto reshard(const Array& array, const Lengths&... lengths) {
  return reshard<Spec>(array.mesh(), array, lengths...);
}

/// The same into an existing array of that shape.
template <mesh_array Array, mesh_array Target>
void reshard(const Array& array, detail::into_argument<Target> to) {
  static_assert(std::is_same_v<typename Array::value_type, typename Target::element_type> &&
                    Array::rank == Target::rank && !std::is_const_v<Target>,
                "meshax: the array given to into() must be writable, with the source's element type and rank");
  detail::move_array(detail::access::state(array), detail::access::state(to.target),
                     detail::type_name<typename Array::value_type>());
}

}  // namespace meshax

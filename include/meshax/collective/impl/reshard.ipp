#pragma once

#include <meshax/collective/reshard.hpp>

namespace meshax::detail {

void move_array(const array_state& from, const array_state& to, std::string_view type) {
  require(&from.devices() == &to.devices(), "reshard: the two meshes are made of different devices");
  const placement& source = from.placed();
  const placement& target = to.placed();
  require(source.shape() == target.shape(), "reshard: an array of shape ", source.shape(),
          " does not fit one of shape ", target.shape());
  // Only borrowed arrays can share memory, and a device copes with an overlap of its own two blocks.
  for (std::size_t i = 0; i < to.locals.size(); ++i) {
    if (to.locals[i].owns_memory() && from.locals[i].owns_memory()) break;
    for (std::size_t j = 0; j < from.locals.size(); ++j) {
      require(i == j || !overlap(to.locals[i], from.locals[j]),
              "reshard: the array given to into() overlaps, on device ", i, ", the input's memory on device ", j,
              "; give it buffers of its own");
    }
  }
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

ragged_lengths inherited_lengths(const placement& source, const sharding& cut) {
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

array_state resharded(const array_state& from, const mesh_state& on, const sharding& cut, const ragged_lengths& lengths,
                      std::size_t element_bytes, std::string_view type) {
  const placement& source = from.placed();
  array_state to = allocate_array(
      on, placement(cut, source.shape(), lengths.empty() ? inherited_lengths(source, cut) : lengths), element_bytes);
  move_array(from, to, type);
  return to;
}

}  // namespace meshax::detail

// cp.async. A copy reads at once and writes only when its thread waits for it, so a missing wait shows.

#include "decoder.hpp"
#include "warp_access.hpp"

namespace sim::ptx {
namespace {

/// Its inputs are the target, the source, the size, and maybe how many bytes to read; the rest are zeros.
void begin_copy(warp& w, const instruction& i, lane_mask lanes) {
  for (int k = 0; k < i.inputs; ++k) w.require_defined(i.in[k], lanes, "its operand");
  warp_access source(w, i, 1);
  for_lanes(lanes, [&](int lane) {
    const auto input = [&](int k) { return w.values(i.in[k])[lane]; };
    pending_copy copy{&i, lane, to_generic(input(0) + i.target_offset, state_space::shared), input(2)};
    const word address = input(1) + i.offset;
    const word bytes = input(i.inputs - 1) & low_bits(32);
    if (bytes > copy.bytes) throw fault{"out of bounds", "it reads more than it copies", lane};
    if (bytes != 0) require_aligned(address, copy.bytes, lane);
    copy.marks.fill(defined_byte);
    for (word k = 0; k < bytes; ++k) {
      source.reach(lane, address + k);
      source.note(true, false);
      copy.data[k] = static_cast<std::uint8_t>(source.read<std::uint8_t>(0));
      copy.marks[k] = source.mark_of<std::uint8_t>(0);
    }
    w.copies.push_back(copy);
  });
}

void commit_copies(warp& w, const instruction& /*i*/, lane_mask lanes) {
  for (pending_copy& copy : w.copies) copy.commits += has_lane(lanes, copy.lane) ? 1 : 0;
}

/// Its input is how many of the latest groups may stay pending.
void await_copies(warp& w, const instruction& i, lane_mask lanes) {
  std::erase_if(w.copies, [&](const pending_copy& copy) {
    if (!has_lane(lanes, copy.lane) || copy.commits <= w.values(i.in[0])[copy.lane]) return false;
    warp_access target(w, *copy.begun_by, copy.bytes);
    target.reach(copy.lane, copy.target);
    target.note(false, true);
    for (word k = 0; k < copy.bytes; ++k) target.write<std::uint8_t>(static_cast<int>(k), copy.data[k], copy.marks[k]);
    return true;
  });
}

void await_all_copies(warp& w, const instruction& i, lane_mask lanes) {
  commit_copies(w, i, lanes);
  await_copies(w, i, lanes);
}

void read_cp(decoder& d) {
  instruction& i = d.current();
  d.choose({"async"});
  const int form = d.choose({"commit_group", "wait_all", "wait_group", "global"});
  i.run = std::array{commit_copies, await_all_copies, await_copies, begin_copy}[form];
  if (i.run == await_copies) d.input();
  if (i.run != begin_copy) return;
  d.drop_cache_hints();
  d.choose({"shared", "shared::cta"});
  d.address();
  i.target_offset = std::exchange(i.offset, 0);
  d.address();
  i.space = state_space::generic;
  i.site = add_site(i);
  d.input();
  if (d.has_more_operands()) d.input();
}

}  // namespace

void add_copy_opcodes(opcode_table& table) { table.general.emplace("cp", read_cp); }

}  // namespace sim::ptx

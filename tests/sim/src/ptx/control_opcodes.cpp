// Branches, calls and the barriers of a block.

#include "addresses.hpp"
#include "decoder.hpp"
#include "grid.hpp"
#include "system_calls.hpp"

namespace sim::ptx {
namespace {

/// Calls `f(value, lanes)` for each value that the first input has in some lanes.
template <class F>
void for_each_value(warp& w, const instruction& i, lane_mask lanes, word mask, F f) {
  w.require_defined(i.in[0], lanes, "its target");
  const lane_values values = w.values(i.in[0]);
  while (lanes != 0) {
    const word value = values[first_lane(lanes)] & mask;
    lane_mask same = 0;
    for_lanes(lanes, [&](int lane) { same |= (values[lane] & mask) == value ? lane_bit(lane) : 0; });
    lanes &= ~same;
    f(value, same);
  }
}

void read_branch(decoder& d) {
  d.take("uni");
  d.branch_target();
  d.current().falls_through = false;
  d.current().run = [](warp& w, const instruction& i, lane_mask lanes) { w.jump(lanes, &i + i.targets[0]); };
}

void branch_by_index(warp& w, const instruction& i, lane_mask lanes) {
  for_each_value(w, i, lanes, low_bits(32), [&](word index, lane_mask same) {
    if (index >= i.targets.size()) throw fault{"out of bounds", "it has no such target", first_lane(same)};
    w.jump(same, &i + i.targets[index]);
  });
}

void read_indexed_branch(decoder& d) {
  d.choose({"idx"});
  d.take("uni");
  d.input();
  d.branch_table();
  d.current().falls_through = false;
  d.current().run = branch_by_index;
}

void call(warp& w, const instruction& i, lane_mask lanes) {
  const auto enter = [&](function& callee, lane_mask callers) {
    if (callee.body.empty()) return system_call(w, i, callers, callee.name);
    w.call(callers, callee);
  };
  if (i.callee != nullptr) return enter(*i.callee, lanes);
  for_each_value(w, i, lanes, ~word{0}, [&](word address, lane_mask same) {
    function* callee = function_at(address);
    if (callee == nullptr || callee->is_kernel) {
      throw fault{"host pointer", hexadecimal(address) + " is no device function, and a kernel cannot call the host's",
                  first_lane(same), cudaErrorInvalidPc};
    }
    enter(*callee, same);
  });
}

void read_call(decoder& d) {
  instruction& i = d.current();
  d.take("uni");
  i.results = d.parameter_list();
  d.callee();
  i.arguments = d.parameter_list();
  if (i.callee == nullptr) {
    d.text().accept(",");
    d.text().next();  // its prototype
  }
  i.run = call;
}

template <void (warp::*End)(lane_mask)>
void read_end(decoder& d) {
  d.take("uni");
  d.current().falls_through = false;
  d.current().run = [](warp& w, const instruction&, lane_mask lanes) { (w.*End)(lanes); };
}

void read_trap(decoder& d) {
  d.current().falls_through = false;
  d.current().run = [](warp&, const instruction&, lane_mask lanes) {
    throw fault{"trap", "the kernel stopped itself", first_lane(lanes)};
  };
}

// Its time may be anything from zero, and the turns of warps vary anyway.
void read_nanosleep(decoder& d) {
  d.choose({"u32"});
  d.input();
  d.current().run = [](warp&, const instruction&, lane_mask) {};
}

/// Its inputs are the barrier's number, then maybe a count of threads, and then a reduction's predicate.
template <bool Aligned>
void arrive(warp& w, const instruction& i, lane_mask lanes) {
  const bool reduces = i.outputs != 0;
  const bool has_count = i.inputs == (reduces ? 3 : 2);
  for (int k = 0; k < i.inputs; ++k) w.require_defined(i.in[k], lanes, "its operand");
  for_each_value(w, i, lanes, low_bits(32), [&](word id, lane_mask same) {
    const word threads = has_count ? w.values(i.in[1])[first_lane(same)] & low_bits(32) : 0;
    w.own_block().arrive(w, same, id, threads, static_cast<barrier_kind>(i.mode), Aligned, w.truth(i.in[i.inputs - 1]));
  });
}

template <bool AlwaysAligned>
void read_barrier(decoder& d) {
  if (d.take("warp")) return read_warp_barrier(d);
  instruction& i = d.current();
  d.take("cta");
  i.run = d.take("aligned") || AlwaysAligned ? arrive<true> : arrive<false>;
  i.mode = d.choose({"sync", "arrive", "popc", "and", "or"});
  if (d.take("red")) {
    d.take_type();
    d.output();
  }
  do d.input();
  while (d.has_more_operands());
}

}  // namespace

void add_control_opcodes(opcode_table& table) {
  table.general.insert({
      {"bra", read_branch},
      {"brx", read_indexed_branch},
      {"call", read_call},
      {"ret", read_end<&warp::return_from_function>},
      {"exit", read_end<&warp::exit>},
      {"trap", read_trap},
      {"nanosleep", read_nanosleep},
      {"bar", read_barrier<true>},
      {"barrier", read_barrier<false>},
  });
}

}  // namespace sim::ptx

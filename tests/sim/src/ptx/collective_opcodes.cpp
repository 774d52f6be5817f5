// What the lanes of a warp do together. The members of a mask wait for each other, even at different instructions.

#include "decoder.hpp"
#include "warp.hpp"

namespace sim::ptx {
namespace {

/// The operands that the members bring, and the results that they take away.
struct meeting {
  lane_mask members = 0;
  std::array<lane_values, 3> in;
  lane_flags first;  ///< of the first operand
  lane_values value;
  lane_flags result;

  void give_all(word same, bool truth) {
    std::ranges::fill(value.at, same);
    const lane_mask undefined = (first.undefined & members) != 0 ? all_lanes : 0;
    result = {truth ? all_lanes : 0, undefined, undefined};
  }
};

using collective = void (*)(warp&, const instruction&, meeting&);

lane_mask mask_of(const warp& w, const instruction& i, int lane) {
  return static_cast<lane_mask>(w.values(i.in[i.inputs - 1])[lane]) & w.existing();
}

/// False if some member has not yet come to an instruction of the same kind, with the same mask.
bool collect(warp& w, const instruction& kind, meeting& m) {
  bool complete = (m.members & ~w.waiting()) == 0;
  if (!complete) return false;
  w.for_places(m.members, [&](const instruction& i, lane_mask lanes) {
    complete = complete && i.run == kind.run && i.mode == kind.mode;
    if (!complete) return;
    for_lanes(lanes, [&](int lane) {
      complete = complete && mask_of(w, i, lane) == m.members;
      for (int k = 0; k + 1 < i.inputs; ++k) m.in[k][lane] = w.values(i.in[k])[lane];
    });
    blend(m.first.truth, w.truth(i.in[0]), lanes);
    blend(m.first.undefined, w.flags(i.in[0]).undefined, lanes);
    blend(m.first.computed, w.flags(i.in[0]).computed, lanes);
  });
  return complete;
}

// The first result is a value or a predicate, and a second is a predicate.
void deliver(warp& w, const meeting& m) {
  w.for_places(m.members, [&](const instruction& i, lane_mask lanes) {
    if (i.outputs == 0) return;
    compute(w, i, lanes, [&](int lane) { return m.value[lane]; });
    w.mark(i.out[0], m.result.undefined, m.result.computed, lanes);
    w.set_truth(i.out[i.outputs - 1], m.result.truth, lanes);
    if (i.outputs == 2) w.mark(i.out[1], 0, 0, lanes);
  });
  w.wake(m.members);
}

template <collective Combine>
void meet(warp& w, const instruction& i, lane_mask lanes) {
  w.require_defined(i.in[i.inputs - 1], lanes, "its mask");
  for (int k = 1; k + 1 < i.inputs; ++k) w.require_defined(i.in[k], lanes, "the lane that it reads");
  for_lanes(lanes, [&](int lane) {
    if (!has_lane(mask_of(w, i, lane), lane)) throw fault{"divergent barrier", "its mask leaves this lane out", lane};
  });
  w.wait(lanes);
  while (lanes != 0) {
    meeting m{.members = mask_of(w, i, first_lane(lanes))};
    lanes &= ~m.members;
    if (!collect(w, i, m)) continue;
    Combine(w, i, m);
    deliver(w, m);
  }
}

enum shuffle_mode : std::uint8_t { up, down, butterfly, indexed };

void shuffle(warp& /*w*/, const instruction& i, meeting& m) {
  for_lanes(m.members, [&](int lane) {
    const int b = static_cast<int>(m.in[1][lane] & 31);
    const int segment = static_cast<int>(m.in[2][lane] >> 8 & 31);
    const int bound = (lane & segment) | (static_cast<int>(m.in[2][lane] & 31) & ~segment);
    const std::array sources{lane - b, lane + b, lane ^ b, (lane & segment) | (b & ~segment)};
    const bool in_range = i.mode == up ? sources[up] >= bound : sources[i.mode] <= bound;
    const int source = in_range ? sources[i.mode] : lane;
    const bool took_part = has_lane(m.members, source);
    m.value[lane] = took_part ? m.in[0][source] : ~word{0};
    if (in_range) m.result.truth |= lane_bit(lane);
    if (!took_part || has_lane(m.first.undefined, source)) m.result.undefined |= lane_bit(lane);
    if (!took_part || has_lane(m.first.computed, source)) m.result.computed |= lane_bit(lane);
  });
}

enum vote_mode : std::uint8_t { all, any, uniform, ballot };

void vote(warp& /*w*/, const instruction& i, meeting& m) {
  const lane_mask ayes = m.first.truth & m.members;
  m.give_all(ayes,
             (i.mode != any && ayes == m.members) || (i.mode == any && ayes != 0) || (i.mode == uniform && ayes == 0));
  // The bits of a ballot are each as defined as their own lane's vote.
  if (i.mode == ballot && (m.members & ~m.first.undefined) != 0) m.result = {};
}

void match(warp& /*w*/, const instruction& i, meeting& m) {
  m.result.undefined = m.result.computed = m.first.undefined;
  for_lanes(m.members, [&](int lane) {
    lane_mask same = 0;
    for_lanes(m.members, [&](int other) {
      if (i.type.key(m.in[0][other]) == i.type.key(m.in[0][lane])) same |= lane_bit(other);
    });
    m.value[lane] = i.mode == any || same == m.members ? same : 0;
    m.result.truth = same == m.members ? all_lanes : 0;
  });
}

void reduce(warp& /*w*/, const instruction& i, meeting& m) {
  word total = m.in[0][first_lane(m.members)];
  for_lanes(m.members & (m.members - 1), [&](int lane) {
    const word next = m.in[0][lane];
    const bool lower = i.type.key(next) < i.type.key(total);
    total = std::array{total + next, lower ? next : total, lower ? total : next,
                       total & next, total | next,         total ^ next}[i.mode];
  });
  m.give_all(total, false);
}

void synchronize(warp& w, const instruction& /*i*/, meeting& m) { w.order.meet(m.members, m.members == w.existing()); }

template <collective Combine>
void read_collective(decoder& d, int mode, int inputs) {
  instruction& i = d.current();
  d.choose({"sync"});
  i.mode = mode;
  i.type = d.take_type();
  if (i.type.is_float()) throw unsupported("it lacks this type here");
  i.run = meet<Combine>;
  d.output_pair();
  for (int k = 0; k < inputs; ++k) d.input();
}

void read_activemask(decoder& d) {
  d.choose({"b32"});
  d.output();
  d.current().run = [](warp& w, const instruction& i, lane_mask lanes) { w.fill(i.out[0], lanes, lanes); };
}

}  // namespace

void read_warp_barrier(decoder& d) {
  d.choose({"sync"});
  d.input();
  d.current().run = meet<synchronize>;
}

void add_collective_opcodes(opcode_table& table) {
  table.general.insert({
      {"shfl", [](decoder& d) { read_collective<shuffle>(d, d.choose({"up", "down", "bfly", "idx"}), 4); }},
      {"vote", [](decoder& d) { read_collective<vote>(d, d.choose({"all", "any", "uni", "ballot"}), 2); }},
      {"match", [](decoder& d) { read_collective<match>(d, d.choose({"all", "any"}), 2); }},
      {"redux", [](decoder& d) { read_collective<reduce>(d, d.choose({"add", "min", "max", "and", "or", "xor"}), 2); }},
      {"activemask", read_activemask},
  });
}

}  // namespace sim::ptx

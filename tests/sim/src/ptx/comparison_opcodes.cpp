// Comparisons and selection.

#include "floats.hpp"

namespace sim::ptx {
namespace {

/// An instruction's mode holds the outcomes for which it is true, and above them how it joins a predicate.
enum outcome : std::uint8_t { less = 1, equal = 2, greater = 4, unordered = 8 };
constexpr int joining_shift = 4;

template <class T>
int outcome_of(T a, T b) {
  const int ordered = (a < b) * less + (a == b) * equal + (a > b) * greater;
  return std::is_integral_v<T> || ordered != 0 ? ordered : int{unordered};
}

template <class F>
lane_mask compare_as(const warp& w, const instruction& i, lane_mask lanes, F value_of) {
  const lane_values& a = w.values(i.in[0]);
  const lane_values& b = w.values(i.in[1]);
  lane_mask holds = 0;
  for_lanes(lanes, [&](int lane) {
    holds |= static_cast<lane_mask>((outcome_of(value_of(a[lane]), value_of(b[lane])) & i.mode) != 0) << lane;
  });
  return holds;
}

/// The lanes in which the comparison holds, for the part of the operands that begins at bit `shift`.
lane_mask compare(const warp& w, const instruction& i, lane_mask lanes, int shift) {
  if (!i.source_type.is_float()) return compare_as(w, i, lanes, [t = i.source_type](word bits) { return t.key(bits); });
  return with_format(i.source_type, [&]<class Format>(Format) {
    return compare_as(w, i, lanes, [&](word bits) {
      return Format::decode(i.flushes ? flushed<Format>(bits >> shift) : bits >> shift);
    });
  });
}

lane_mask joined(const warp& w, const instruction& i, lane_mask holds) {
  const lane_mask c = w.truth(i.in[2]);
  const std::array results{holds, holds & c, holds | c, holds ^ c};
  return results[i.mode >> joining_shift];
}

void set_predicate(warp& w, const instruction& i, lane_mask lanes) {
  const lane_mask holds = compare(w, i, lanes, 0);
  const lane_mask first = joined(w, i, holds);
  if (i.outputs == 2)
    w.set_truth(i.out[1], joined(w, i, i.source_type.count == 2 ? compare(w, i, lanes, 16) : ~holds), lanes);
  w.set_truth(i.out[0], first, lanes);
}

void set_value(warp& w, const instruction& i, lane_mask lanes) {
  const bool pair = i.source_type.count == 2;
  const lane_mask low = joined(w, i, compare(w, i, lanes, 0));
  const lane_mask high = pair ? joined(w, i, compare(w, i, lanes, 16)) : 0;
  word yes = pair ? 0xFFFF : i.type.mask;
  if (i.type.is_float()) yes = with_format(i.type, []<class Format>(Format) -> word { return Format::encode(1.0); });
  compute(w, i, lanes,
          [&](int lane) { return (has_lane(low, lane) ? yes : 0) | (has_lane(high, lane) ? yes << 16 : 0); });
}

void read_comparison(decoder& d, handler run) {
  instruction& i = d.current();
  // Each one's place in the list is the set of its outcomes, less one.
  i.mode = 1 + d.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (i.mode == 0)
    i.mode = std::array<int, 4>{less, less | equal, greater, greater | equal}[d.choose({"lo", "ls", "hi", "hs"})];
  const int joining = 1 + d.take_one({"and", "or", "xor"});
  i.mode |= joining << joining_shift;
  i.flushes = d.take("ftz");
  i.source_type = d.take_type();
  i.run = run;
  i.flow = data_flow::computes;
  d.output_pair();
  d.input(i.source_type);
  d.input(i.source_type);
  if (joining != 0) d.input();
}

void read_set(decoder& d) {
  d.current().type = d.take_type();
  read_comparison(d, set_value);
}

void test_class(warp& w, const instruction& i, lane_mask lanes) {
  for_lanes(lanes, [&](int lane) {
    const int kind = with_format(
        i.type, [&]<class Format>(Format) { return std::fpclassify(Format::decode(w.values(i.in[0])[lane])); });
    // PTX counts zero as normal.
    const std::array holds{kind != FP_NAN && kind != FP_INFINITE, kind == FP_INFINITE, kind != FP_NAN, kind == FP_NAN,
                           kind == FP_NORMAL || kind == FP_ZERO,  kind == FP_SUBNORMAL};
    w.set_truth(i.out[0], holds[i.mode] ? all_lanes : 0, lane_bit(lane));
  });
}

void read_testp(decoder& d) {
  instruction& i = d.current();
  i.mode = d.choose({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  i.type = d.take_type();
  i.run = test_class;
  i.flow = data_flow::computes;
  d.output();
  d.input(i.type);
}

// The value that is not chosen may be undefined.
void select(warp& w, const instruction& i, lane_mask lanes) {
  const lane_mask first = w.truth(i.in[2]);
  const lane_values& a = w.values(i.in[0]);
  const lane_values& b = w.values(i.in[1]);
  compute(w, i, lanes, [&](int lane) { return has_lane(first, lane) ? a[lane] : b[lane]; });
  lane_flags chosen = w.flags(i.in[1]);
  blend(chosen.undefined, w.flags(i.in[0]).undefined, first);
  blend(chosen.computed, w.flags(i.in[0]).computed, first);
  const lane_mask unsure = w.flags(i.in[2]).undefined;
  w.mark(i.out[0], chosen.undefined | unsure, chosen.computed | unsure, lanes);
}

void read_selp(decoder& d) {
  const value_type type = d.take_type();
  d.current().run = select;
  d.output();
  d.input(type);
  d.input(type);
  d.input();
}

}  // namespace

void add_comparison_opcodes(opcode_table& table) {
  table.general.insert({
      {"setp", [](decoder& d) { read_comparison(d, set_predicate); }},
      {"set", read_set},
      {"testp", read_testp},
      {"selp", read_selp},
  });
}

}  // namespace sim::ptx

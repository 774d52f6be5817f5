// Moves, logic, shifts and bit fields.

#include "addresses.hpp"
#include "lanewise.hpp"

namespace sim::ptx {
namespace {

constexpr word low_32 = low_bits(32);

enum logic : std::uint8_t { conjunction, disjunction, difference };

// A false conjunct, or a true disjunct, decides the result whatever the other is.
void run_on_predicates(warp& w, const instruction& i, lane_mask lanes) {
  const lane_mask a = w.truth(i.in[0]);
  const lane_mask b = w.truth(i.in[1]);
  const lane_mask a_known = ~w.flags(i.in[0]).undefined;
  const lane_mask b_known = ~w.flags(i.in[1]).undefined;
  lane_mask known = a_known & b_known;
  if (i.mode == conjunction) known |= (a_known & ~a) | (b_known & ~b);
  if (i.mode == disjunction) known |= (a_known & a) | (b_known & b);
  w.set_truth(i.out[0], i.mode == conjunction ? a & b : i.mode == disjunction ? a | b : a ^ b, lanes);
  w.mark(i.out[0], ~known, ~known, lanes);
}

/// With one operand, the other is false.
void read_on_predicates(decoder& d, logic mode, int inputs) {
  d.current().run = run_on_predicates;
  d.current().mode = mode;
  d.output();
  for (int k = 0; k < inputs; ++k) d.input();
}

// Undefined bits that a mask lets through stay so. Where an `or` meets them, they may be a struct's padding.
void run_and(warp& w, const instruction& i, lane_mask lanes) {
  const auto spoiling = [&](operand source, operand mask) {
    lane_mask spoilt = w.flags(source).undefined & lanes;
    for_lanes(spoilt & ~w.flags(mask).undefined, [&](int lane) {
      if ((w.values(mask)[lane] & i.type.mask) == 0) spoilt &= ~lane_bit(lane);
    });
    return spoilt;
  };
  const lane_mask undefined = spoiling(i.in[0], i.in[1]) | spoiling(i.in[1], i.in[0]);
  w.mark(i.out[0], undefined, undefined & (w.flags(i.in[0]).computed | w.flags(i.in[1]).computed), lanes);
  const lane_values& a = w.values(i.in[0]);
  const lane_values& b = w.values(i.in[1]);
  compute(w, i, lanes, [&](int lane) { return a[lane] & b[lane]; });
}

template <logic Mode, class F>
void read_logic(decoder& d) {
  if (d.take("pred")) return read_on_predicates(d, Mode, 2);
  take_integer_type(d);
  constexpr std::array flows{data_flow::own, data_flow::merges, data_flow::moves};
  lanewise<2>(d, [](of_type, word a, word b) { return F{}(a, b); }, flows[Mode]);
  if (Mode == conjunction) d.current().run = run_and;
}

/// A shift by whole bytes may be packing a struct. Any other is arithmetic.
template <class F>
opcode_reader shifting(F /*f*/) {
  return [](decoder& d) {
    plain<2>(F{})(d);
    if (d.constant_of(d.current().in[1]).value_or(1) % 8 == 0) d.current().flow = data_flow::moves;
  };
}

void read_not(decoder& d) {
  if (d.take("pred")) {
    read_on_predicates(d, difference, 1);
    d.current().in[1].negated = true;
    return;
  }
  take_integer_type(d);
  lanewise<1>(d, [](of_type, word a) { return ~a; }, data_flow::moves);
}

void pack(warp& w, const instruction& i, lane_mask lanes) {
  const unsigned width = i.type.width / i.inputs;
  compute(w, i, lanes, [&](int lane) {
    word packed = 0;
    for (int k = 0; k < i.inputs; ++k) packed |= (w.values(i.in[k])[lane] & low_bits(width)) << (k * width);
    return packed;
  });
}

void unpack(warp& w, const instruction& i, lane_mask lanes) {
  const unsigned width = i.type.width / i.outputs;
  for_lanes(lanes, [&](int lane) {
    const word packed = w.values(i.in[0])[lane];
    for (int k = 0; k < i.outputs; ++k) w.result(i.out[k])[lane] = packed >> (k * width);
  });
}

void copy(warp& w, const instruction& i, lane_mask lanes) {
  const lane_values& source = w.values(i.in[0]);
  compute(w, i, lanes, [&](int lane) { return source[lane]; });
}

void read_mov(decoder& d) {
  if (d.take("pred")) return read_on_predicates(d, difference, 1);
  instruction& i = d.current();
  i.type = d.take_type();
  const bool unpacks = d.output_vector() > 1;
  const bool packs = d.input_vector(i.type) > 1;
  i.run = packs ? pack : unpacks ? unpack : copy;
  i.flow = packs ? data_flow::merges : data_flow::moves;
}

void read_cvta(decoder& d) {
  const bool from_generic = d.take("to");
  const int space = d.choose({"const", "global", "shared", "local", "param"});
  d.current().space = static_cast<state_space>(std::max(space, 1));
  d.choose({"u64"});
  lanewise<1>(d, [](of_type, word a) { return a; }, data_flow::moves);
  if (space <= 1) return;
  d.current().offset = from_generic ? 0 - window_of(d.current().space) : window_of(d.current().space);
  d.current().run = [](warp& w, const instruction& i, lane_mask lanes) {
    const lane_values& source = w.values(i.in[0]);
    compute(w, i, lanes, [&](int lane) { return source[lane] + i.offset; });
  };
}

void read_isspacep(decoder& d) {
  d.current().space = static_cast<state_space>(1 + d.choose({"global", "shared", "local", "param"}));
  d.output();
  d.input();
  d.current().flow = data_flow::computes;
  d.current().run = [](warp& w, const instruction& i, lane_mask lanes) {
    for_lanes(lanes, [&](int lane) {
      w.set_truth(i.out[0], space_of(w.values(i.in[0])[lane]) == i.space ? all_lanes : 0, lane_bit(lane));
    });
  };
}

word shift_right(of_type t, word a, word count) {
  if (t.is_signed()) return static_cast<std::int64_t>(t.extend(a)) >> std::min<word>(count & low_32, 63);
  return (count & low_32) > 63 ? 0 : t.extend(a) >> (count & low_32);
}

template <bool Clamps>
word amount(word count) {
  return Clamps ? std::min<word>(count & low_32, 32) : count & 31;
}

template <bool Clamps>
void read_shf(decoder& d) {
  take_integer_type(d);
  if (d.choose({"l", "r"}) == 0) {
    return lanewise<3>(
        d, [](of_type, word a, word b, word c) { return (b << 32 | (a & low_32)) >> (32 - amount<Clamps>(c)); },
        data_flow::merges);
  }
  lanewise<3>(
      d, [](of_type, word a, word b, word c) { return (b << 32 | (a & low_32)) >> amount<Clamps>(c); },
      data_flow::merges);
}

template <bool Clamps>
void read_bmsk(decoder& d) {
  take_integer_type(d);
  lanewise<2>(d,
              [](of_type, word start, word count) { return low_bits(amount<Clamps>(count)) << amount<Clamps>(start); });
}

word extend_field(of_type t, word field, word width) {
  return width == 0 ? 0 : value_type::of(t.kind, static_cast<unsigned>(width)).extend(field);
}

template <bool Clamps>
void read_szext(decoder& d) {
  take_integer_type(d);
  lanewise<2>(
      d, [](of_type t, word a, word width) { return extend_field(t, a, amount<Clamps>(width)); }, data_flow::moves);
}

template <opcode_reader Clamping, opcode_reader Wrapping>
void clamp_or_wrap(decoder& d) {
  (d.choose({"clamp", "wrap"}) == 0 ? Clamping : Wrapping)(d);
}

word extract_field(of_type t, word a, word start, word width) {
  return extend_field(t, shift_right(t, a, start & 0xFF), std::min<word>(width & 0xFF, 64));
}

word insert_field(word field, word into, word start, word width) {
  if ((start & 0xFF) > 63) return into;
  const word mask = low_bits(width & 0xFF) << (start & 0xFF);
  return (into & ~mask) | (field << (start & 0xFF) & mask);
}

/// The place of the highest bit that is not a sign, or all ones.
word highest_bit(of_type t, word a) { return std::bit_width(((a & t.sign) != 0 ? ~a : a) & t.mask) - word{1}; }

void read_bfind(decoder& d) {
  take_integer_type(d);
  if (!d.take("shiftamt")) return lanewise<1>(d, [](of_type t, word a) { return highest_bit(t, a); });
  lanewise<1>(d, [](of_type t, word a) {
    const word place = highest_bit(t, a);
    return place == ~word{0} ? place : t.width - 1 - place;
  });
}

word reverse_bits(of_type t, word a) {
  word reversed = 0;
  for (unsigned bit = 0; bit < t.width; ++bit) reversed = reversed << 1 | (a >> bit & 1);
  return reversed;
}

word permute_bytes(word a, word b, word selectors) {
  const word bytes = b << 32 | (a & low_32);
  word result = 0;
  for (int k = 0; k < 4; ++k, selectors >>= 4) {
    const word byte = bytes >> (selectors & 7) * 8 & 0xFF;
    result |= ((selectors & 8) == 0 ? byte : (byte >> 7) * 0xFF) << k * 8;
  }
  return result;
}

word look_up_logic(word a, word b, word c, word table) {
  word result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((table >> row & 1) != 0)
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

word find_nth_set(word mask, word base, word offset) {
  const auto count = static_cast<std::int32_t>(offset);
  std::int64_t left = std::abs(std::int64_t{count});
  for (word place = base & low_32; place < 32; place = count < 0 ? place - 1 : place + 1) {
    if ((mask >> place & 1) != 0 && --left <= 0) return place;
    if (count == 0) break;
  }
  return ~word{0};
}

}  // namespace

void add_bit_opcodes(opcode_table& table) {
  table.general.insert({
      {"mov", read_mov},
      {"cvta", read_cvta},
      {"isspacep", read_isspacep},
      {"and", read_logic<conjunction, std::bit_and<>>},
      {"or", read_logic<disjunction, std::bit_or<>>},
      {"xor", read_logic<difference, std::bit_xor<>>},
      {"not", read_not},
      {"cnot", plain<1>([](of_type t, word a) { return (a & t.mask) == 0; })},
      {"lop3", plain<4, data_flow::merges>(
                   [](of_type, word a, word b, word c, word lut) { return look_up_logic(a, b, c, lut); })},
      {"shl", shifting([](of_type, word a, word b) { return (b & low_32) > 63 ? 0 : a << (b & low_32); })},
      {"shr", shifting([](of_type t, word a, word b) { return shift_right(t, a, b); })},
      {"shf", clamp_or_wrap<read_shf<true>, read_shf<false>>},
      {"bmsk", clamp_or_wrap<read_bmsk<true>, read_bmsk<false>>},
      {"szext", clamp_or_wrap<read_szext<true>, read_szext<false>>},
      {"bfe", plain<3, data_flow::moves>([](of_type t, word a, word b, word c) { return extract_field(t, a, b, c); })},
      {"bfi",
       plain<4, data_flow::merges>([](of_type, word a, word b, word c, word e) { return insert_field(a, b, c, e); })},
      {"bfind", read_bfind},
      {"brev", plain<1, data_flow::moves>([](of_type t, word a) { return reverse_bits(t, a); })},
      {"popc", plain<1>([](of_type t, word a) { return std::popcount(a & t.mask); })},
      {"clz", plain<1>([](of_type t, word a) { return t.width - std::bit_width(a & t.mask); })},
      {"prmt", plain<3, data_flow::merges>([](of_type, word a, word b, word c) { return permute_bytes(a, b, c); })},
      {"fns", plain<3>([](of_type, word a, word b, word c) { return find_nth_set(a, b, c); })},
  });
}

}  // namespace sim::ptx

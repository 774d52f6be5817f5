// Integer arithmetic.

#include "lanewise.hpp"

namespace sim::ptx {
namespace {

__extension__ using wide_word = unsigned __int128;

std::int64_t as_signed(word value) { return static_cast<std::int64_t>(value); }

wide_word widen(of_type t, word value) {
  return t.is_signed() ? static_cast<wide_word>(as_signed(t.extend(value))) : wide_word{t.extend(value)};
}

word high_product(of_type t, word a, word b) { return static_cast<word>(widen(t, a) * widen(t, b) >> t.width); }

word product_of_24_bits(of_type t, word a, word b) {
  const value_type narrow = value_type::of(t.kind, 24);
  return narrow.extend(a) * narrow.extend(b);
}

word saturated(word value) { return std::clamp<std::int64_t>(as_signed(value), INT32_MIN, INT32_MAX); }

enum carry_mode : std::uint8_t { takes_carry = 1, gives_carry = 2, subtracts = 4, adds_low = 8, adds_high = 16 };

void run_with_carry(warp& w, const instruction& i, lane_mask lanes) {
  const bool multiplies = (i.mode & (adds_low | adds_high)) != 0;
  lane_mask carries = 0;
  compute(w, i, lanes, [&](int lane) {
    const auto input = [&](int k) { return w.values(i.in[k])[lane]; };
    word first = input(0);
    if (multiplies) first = (i.mode & adds_low) != 0 ? first * input(1) : high_product(i.type, first, input(1));
    const wide_word a = first & i.type.mask;
    const bool carried = (i.mode & takes_carry) != 0 && has_lane(w.carry, lane);
    const wide_word b = wide_word{input(multiplies ? 2 : 1) & i.type.mask} + (carried ? 1 : 0);
    const wide_word result = (i.mode & subtracts) != 0 ? a - b : a + b;
    if (result >> i.type.width != 0) carries |= lane_bit(lane);
    return static_cast<word>(result);
  });
  if ((i.mode & gives_carry) != 0) blend(w.carry, carries, lanes);
}

void read_with_carry(decoder& d, int mode) {
  instruction& i = d.current();
  i.mode = mode | (d.take("cc") ? gives_carry : 0);
  i.run = run_with_carry;
  i.flow = data_flow::computes;
  d.output();
  for (int k = (mode & (adds_low | adds_high)) != 0 ? 3 : 2; k > 0; --k) d.input();
}

void read_add(decoder& d) {
  const bool of_32_signed = take_integer_type(d).sign == word{1} << 31;
  if (d.take("cc")) return read_with_carry(d, gives_carry);
  if (of_32_signed && d.take("sat"))
    return lanewise<2>(d, [](of_type t, word a, word b) { return saturated(t.extend(a) + t.extend(b)); });
  lanewise<2>(d, [](of_type, word a, word b) { return a + b; });
}

void read_sub(decoder& d) {
  const bool of_32_signed = take_integer_type(d).sign == word{1} << 31;
  if (d.take("cc")) return read_with_carry(d, gives_carry | subtracts);
  if (of_32_signed && d.take("sat"))
    return lanewise<2>(d, [](of_type t, word a, word b) { return saturated(t.extend(a) - t.extend(b)); });
  lanewise<2>(d, [](of_type, word a, word b) { return a - b; });
}

void read_mul(decoder& d) {
  take_integer_type(d);
  if (d.take("lo")) return lanewise<2>(d, [](of_type, word a, word b) { return a * b; });
  if (d.take("hi")) return lanewise<2>(d, [](of_type t, word a, word b) { return high_product(t, a, b); });
  d.choose({"wide"});
  lanewise<2>(d, [](of_type t, word a, word b) { return t.extend(a) * t.extend(b); });
}

int take_half(decoder& d) { return d.choose({"lo", "hi"}) == 0 ? adds_low : adds_high; }

void read_mad(decoder& d) {
  take_integer_type(d);
  if (d.take("cc")) return read_with_carry(d, gives_carry | take_half(d));
  if (d.take("lo")) return lanewise<3>(d, [](of_type, word a, word b, word c) { return a * b + c; });
  if (d.take("hi")) return lanewise<3>(d, [](of_type t, word a, word b, word c) { return high_product(t, a, b) + c; });
  d.choose({"wide"});
  lanewise<3>(d, [](of_type t, word a, word b, word c) { return t.extend(a) * t.extend(b) + c; });
}

void read_mul24(decoder& d) {
  take_integer_type(d);
  if (take_half(d) == adds_low)
    return lanewise<2>(d, [](of_type t, word a, word b) { return product_of_24_bits(t, a, b); });
  lanewise<2>(d, [](of_type t, word a, word b) { return product_of_24_bits(t, a, b) >> 16; });
}

// A division by zero does not trap, and PTX leaves its result open.
word quotient(of_type t, word a, word b) {
  a = t.extend(a);
  b = t.extend(b);
  if (b == 0) return ~word{0};
  if (!t.is_signed()) return a / b;
  return as_signed(b) == -1 ? 0 - a : static_cast<word>(as_signed(a) / as_signed(b));
}

template <bool FirstSigned, bool SecondSigned>
word dot_product(of_type /*t*/, word a, word b, word sum) {
  const auto byte = [](bool is_signed, word value) {
    return value_type::of(is_signed ? value_type::signed_integer : value_type::unsigned_integer, 8).extend(value);
  };
  for (int shift = 0; shift < 32; shift += 8) sum += byte(FirstSigned, a >> shift) * byte(SecondSigned, b >> shift);
  return sum;
}

template <bool FirstSigned>
void read_dp4a(decoder& d) {
  if (take_integer_type(d).is_signed())
    return lanewise<3>(d, [](of_type t, word a, word b, word c) { return dot_product<FirstSigned, true>(t, a, b, c); });
  lanewise<3>(d, [](of_type t, word a, word b, word c) { return dot_product<FirstSigned, false>(t, a, b, c); });
}

template <int Mode>
void read_carrying(decoder& d) {
  take_integer_type(d);
  read_with_carry(d, takes_carry | (Mode == adds_low ? take_half(d) : Mode));
}

}  // namespace

void add_integer_opcodes(opcode_table& table) {
  table.general.insert({
      {"add", read_add},
      {"sub", read_sub},
      {"mul", read_mul},
      {"mad", read_mad},
      {"mul24", read_mul24},
      {"addc", read_carrying<0>},
      {"subc", read_carrying<subtracts>},
      {"madc", read_carrying<adds_low>},
      {"div", plain<2>([](of_type t, word a, word b) { return quotient(t, a, b); })},
      {"rem", plain<2>([](of_type t, word a, word b) { return a - quotient(t, a, b) * b; })},
      {"neg", plain<1>([](of_type, word a) { return 0 - a; })},
      {"abs", plain<1>([](of_type t, word a) { return (a & t.sign) != 0 ? 0 - a : a; })},
      {"min", plain<2>([](of_type t, word a, word b) { return t.key(a) < t.key(b) ? a : b; })},
      {"max", plain<2>([](of_type t, word a, word b) { return t.key(a) > t.key(b) ? a : b; })},
      {"sad", plain<3>([](of_type t, word a, word b, word c) { return c + (t.key(a) < t.key(b) ? b - a : a - b); })},
      {"dp4a", [](decoder& d) { take_integer_type(d).is_signed() ? read_dp4a<true>(d) : read_dp4a<false>(d); }},
  });
}

}  // namespace sim::ptx

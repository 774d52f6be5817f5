// cvt. A long double holds every value of every type, so each conversion rounds once.

#include "floats.hpp"

namespace sim::ptx {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

enum conversion_mode : std::uint8_t { to_whole_number = 1 };

long double value_of(const instruction& i, word bits) {
  const value_type& from = i.source_type;
  if (from.is_signed()) return static_cast<long double>(static_cast<std::int64_t>(from.extend(bits)));
  if (!from.is_float()) return static_cast<long double>(from.extend(bits));
  if (i.flushes && from.width == 32) bits = flushed<single_format>(bits);
  const double value = with_format(from, [bits]<class Format>(Format) -> double { return Format::decode(bits); });
  return i.mode == to_whole_number ? std::rint(value) : value;
}

word to_integer(const instruction& i, long double value) {
  const value_type& to = i.type;
  if (std::isnan(value)) return to.width == 64 || i.source_type.width == 64 ? to.extend(word{1} << (to.width - 1)) : 0;
  value = std::clamp(value, -static_cast<long double>(to.sign), static_cast<long double>(to.mask - to.sign));
  return value < 0 ? static_cast<word>(static_cast<std::int64_t>(value)) : static_cast<word>(value);
}

word to_float(const instruction& i, long double value) {
  const word bits =
      with_format(i.type, [&]<class Format>(Format) -> word { return Format::encode(limited(i, value)); });
  return i.flushes && i.type.width == 32 ? flushed<single_format>(bits) : bits;
}

void convert(warp& w, const instruction& i, lane_mask lanes) {
  const rounding_scope rounding(i);
  compute(w, i, lanes, [&](int lane) {
    const auto input = [&](int k) { return value_of(i, w.values(i.in[k])[lane]); };
    if (!i.type.is_float()) return to_integer(i, input(0));
    return i.type.count == 1 ? to_float(i, input(0)) : to_float(i, input(0)) << 16 | to_float(i, input(1));
  });
}

void resize(warp& w, const instruction& i, lane_mask lanes) {
  const lane_values& source = w.values(i.in[0]);
  compute(w, i, lanes,
          [&, to = i.type, from = i.source_type](int lane) { return to.extend(from.extend(source[lane])); });
}

void read_cvt(decoder& d) {
  instruction& i = d.current();
  take_float_modifiers(d);
  if (const int rounding = d.take_one({"rni", "rzi", "rmi", "rpi"}); rounding >= 0) {
    i.rounding = roundings[rounding];
    i.mode = to_whole_number;
  }
  i.type = d.take_type();
  i.source_type = d.take_type();
  if (i.source_type.count != 1) throw unsupported("it lacks conversions from pairs");
  d.output();
  for (unsigned k = 0; k < i.type.count; ++k) d.input(i.source_type);
  const bool only_resizes = !i.type.is_float() && !i.source_type.is_float() && !i.saturates;
  i.run = only_resizes ? resize : convert;
  i.flow = only_resizes ? data_flow::moves : i.type.count == 2 ? data_flow::merges : data_flow::computes;
}

}  // namespace

void add_conversion_opcodes(opcode_table& table) { table.general.emplace("cvt", read_cvt); }

}  // namespace sim::ptx

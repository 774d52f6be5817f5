// Arithmetic on floats. An approximate instruction gives the host's result, which lies within its error bound.

#include "floats.hpp"

namespace sim::ptx {
namespace {

template <class Format, class F, std::size_t... K>
void run_floatwise(warp& w, const instruction& i, lane_mask lanes) {
  const rounding_scope rounding(i);
  const std::array inputs{w.values(i.in[K]).at...};
  const auto flush = [flushes = i.flushes](word bits) { return flushes ? flushed<Format>(bits) : bits; };
  const auto part = [&](int lane, int shift) {
    return flush(Format::encode(limited(i, F{}(Format{}, Format::decode(flush(inputs[K][lane] >> shift))...))));
  };
  if constexpr (Format::sign < word{1} << 16) {
    if (i.type.count == 2) return compute(w, i, lanes, [&](int lane) { return part(lane, 0) | part(lane, 16) << 16; });
  }
  compute(w, i, lanes, [&](int lane) { return part(lane, 0); });
}

/// Reads the modifiers, a result and `Inputs` operands, and has each lane compute `f(format, operands...)`.
template <std::size_t Inputs, class F>
void floatwise(decoder& d, F /*f*/) {
  instruction& i = d.current();
  take_float_modifiers(d);
  i.type = d.take_type();
  d.output();
  for (std::size_t k = 0; k < Inputs; ++k) d.input(i.type);
  i.flow = data_flow::computes;
  i.run = with_format(i.type, []<class Format>(Format) {
    return []<std::size_t... K>(std::index_sequence<K...>) -> handler {
      return run_floatwise<Format, F, K...>;
    }(std::make_index_sequence<Inputs>());
  });
}

template <std::size_t Inputs, class F>
opcode_reader exact(F /*f*/) {
  return [](decoder& d) { floatwise<Inputs>(d, F{}); };
}

template <class F>
opcode_reader approximate(F /*f*/) {
  return [](decoder& d) {
    d.take("approx");
    floatwise<1>(d, F{});
  };
}

// A 16-bit result is rounded twice, to a double first. Rounding that one to odd keeps the second right.
template <class Format, class Real>
Real fused(Format /*format*/, Real a, Real b, Real c) {
  if constexpr (Format::sign >= word{1} << 16) {
    return std::fma(a, b, c);
  } else {
    const double product = a * b;
    const double sum = product + c;
    const double from_c = sum - product;
    const double error = (product - (sum - from_c)) + (c - from_c);
    const bool moves = std::isfinite(sum) && error != 0 && (std::bit_cast<word>(sum) & 1) == 0;
    return moves ? std::nextafter(sum, error > 0 ? HUGE_VAL : -HUGE_VAL) : sum;
  }
}

/// -0 is less than +0. A NaN is passed over, unless `KeepsNan`.
template <bool Least, bool KeepsNan>
struct extreme {
  template <class Format, class Real>
  Real operator()(Format /*format*/, Real a, Real b) const {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) == KeepsNan ? a : b;
    return (a == b ? std::signbit(a) : a < b) == Least ? a : b;
  }
};

template <bool Least>
void read_extreme(decoder& d) {
  if (d.take("NaN")) return floatwise<2>(d, extreme<Least, true>{});
  floatwise<2>(d, extreme<Least, false>{});
}

void read_div(decoder& d) {
  if (d.take("approx")) {
    // It multiplies by a reciprocal that is flushed to zero.
    return floatwise<2>(
        d, [](auto, auto a, auto b) { return std::abs(b) > 0x1p126F ? a * std::copysign(0.F, b) : a / b; });
  }
  d.take("full");
  floatwise<2>(d, [](auto, auto a, auto b) { return a / b; });
}

enum sign_change : std::uint8_t { negates, clears, copies };

// These change one bit, of a NaN too.
void change_sign(warp& w, const instruction& i, lane_mask lanes) {
  const word high = word{1} << (i.type.width - 1);
  const word signs = i.type.count == 2 ? high | high << 16 : high;
  compute(w, i, lanes, [&](int lane) {
    word a = w.values(i.in[0])[lane];
    if (i.flushes) {
      a = i.type.width == 32 ? flushed<single_format>(a)
                             : (flushed<half_format>(a) & 0xFFFF) | flushed<half_format>(a >> 16) << 16;
    }
    if (i.mode == copies) return (a & signs) | (w.values(i.in[1])[lane] & ~signs);
    return i.mode == negates ? a ^ signs : a & ~signs;
  });
}

template <sign_change Mode>
void read_sign_change(decoder& d) {
  instruction& i = d.current();
  i.type = d.take_type();
  i.flushes = d.take("ftz");
  i.mode = Mode;
  i.run = change_sign;
  i.flow = data_flow::computes;
  d.output();
  d.input(i.type);
  if (Mode == copies) d.input(i.type);
}

}  // namespace

void add_float_opcodes(opcode_table& table) {
  const opcode_reader fma = exact<3>([](auto format, auto a, auto b, auto c) { return fused(format, a, b, c); });
  table.on_floats.insert({
      {"add", exact<2>([](auto, auto a, auto b) { return a + b; })},
      {"sub", exact<2>([](auto, auto a, auto b) { return a - b; })},
      {"mul", exact<2>([](auto, auto a, auto b) { return a * b; })},
      {"fma", fma},
      {"mad", fma},
      {"div", read_div},
      {"min", read_extreme<true>},
      {"max", read_extreme<false>},
      {"neg", read_sign_change<negates>},
      {"abs", read_sign_change<clears>},
      {"copysign", read_sign_change<copies>},
      {"rcp", approximate([](auto, auto a) { return 1 / a; })},
      {"sqrt", approximate([](auto, auto a) { return std::sqrt(a); })},
      {"rsqrt", approximate([](auto, auto a) { return static_cast<decltype(a)>(1 / std::sqrt(double{a})); })},
      {"sin", approximate([](auto, auto a) { return std::sin(a); })},
      {"cos", approximate([](auto, auto a) { return std::cos(a); })},
      {"tanh", approximate([](auto, auto a) { return std::tanh(a); })},
      {"ex2", approximate([](auto, auto a) { return std::exp2(a); })},
      {"lg2", approximate([](auto, auto a) { return std::log2(a); })},
  });
}

}  // namespace sim::ptx

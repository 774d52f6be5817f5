#pragma once

// For opcodes that work on each lane's integers alone.

#include <utility>

#include "decoder.hpp"
#include "warp.hpp"

namespace sim::ptx {

using of_type = const value_type&;

/// Takes the instruction's type, which must not be a float's.
inline value_type take_integer_type(decoder& d) {
  const value_type t = d.current().type = d.take_type();
  if (t.is_float() || t.kind == value_type::predicate) throw unsupported("it lacks this type here");
  return t;
}

template <class F, std::size_t... K>
void run_lanewise(warp& w, const instruction& i, lane_mask lanes) {
  const value_type t = i.type;
  const std::array inputs{w.values(i.in[K]).at...};
  compute(w, i, lanes, [&](int lane) { return static_cast<word>(F{}(t, inputs[K][lane]...)); });
}

/// Reads a result and `Inputs` operands, and has each lane compute `f(type, operands...)`.
template <std::size_t Inputs, class F>
void lanewise(decoder& d, F /*f*/, data_flow flow = data_flow::computes) {
  instruction& i = d.current();
  d.output();
  for (std::size_t k = 0; k < Inputs; ++k) d.input(i.type);
  i.flow = flow;
  i.run = []<std::size_t... K>(std::index_sequence<K...>) {
    return run_lanewise<F, K...>;
  }(std::make_index_sequence<Inputs>());
}

/// The reader of an opcode whose only modifier is its type.
template <std::size_t Inputs, data_flow Flow = data_flow::computes, class F>
opcode_reader plain(F /*f*/) {
  return [](decoder& d) {
    take_integer_type(d);
    lanewise<Inputs>(d, F{}, Flow);
  };
}

}  // namespace sim::ptx

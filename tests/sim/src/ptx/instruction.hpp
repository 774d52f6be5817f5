#pragma once

// An instruction as the decoder leaves it, ready to run over the 32 lanes of a warp.

#include <array>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sim::ptx {

using word = std::uint64_t;
using lane_mask = std::uint32_t;

inline constexpr int warp_size = 32;
inline constexpr lane_mask all_lanes = ~lane_mask{0};

constexpr lane_mask lane_bit(int lane) { return lane_mask{1} << lane; }
constexpr bool has_lane(lane_mask lanes, int lane) { return (lanes & lane_bit(lane)) != 0; }
constexpr int first_lane(lane_mask lanes) { return std::countr_zero(lanes); }
/// Replaces the bits of `lanes` in `mask` by those of `bits`.
constexpr void blend(lane_mask& mask, lane_mask bits, lane_mask lanes) { mask = (mask & ~lanes) | (bits & lanes); }
constexpr word low_bits(word count) { return count >= 64 ? ~word{0} : (word{1} << count) - 1; }

template <class F>
void for_lanes(lane_mask lanes, F f) {
  for (; lanes != 0; lanes &= lanes - 1) f(first_lane(lanes));
}

/// A register. The bits above its type's width mean nothing, so whoever reads it extends it first.
struct lane_values {
  lane_values() {
  }  // NOLINT(modernize-use-equals-default): zeroing thousands for each warp would cost more than its run
  word& operator[](int lane) { return at[lane]; }
  word operator[](int lane) const { return at[lane]; }

  word at[warp_size];
};

struct lane_flags {
  lane_mask truth = 0;      ///< the value of a predicate
  lane_mask undefined = 0;  ///< none of its bits was ever initialised
  lane_mask computed = 0;   ///< undefined, and no longer a mere copy, as a struct's padding is
};

struct operand {
  std::uint32_t index = 0;
  bool constant = true;  ///< the first constant is zero
  bool negated = false;
};

struct value_type {
  enum family : std::uint8_t { predicate, bits, unsigned_integer, signed_integer, ieee_float, brain_float };

  /// Takes a name without its dot, such as "f16x2".
  static std::optional<value_type> named(std::string_view name);
  static constexpr value_type of(family kind, unsigned width, unsigned count = 1) {
    return {kind, width, count, low_bits(width), kind == signed_integer ? word{1} << (width - 1) : 0};
  }

  bool is_float() const { return kind >= ieee_float; }
  bool is_signed() const { return kind == signed_integer; }
  unsigned bytes() const { return width * count / 8; }
  word extend(word value) const { return ((value & mask) ^ sign) - sign; }
  /// A number that orders as the integer does.
  word key(word value) const { return (value & mask) ^ sign; }

  family kind = bits;
  unsigned width = 64;
  unsigned count = 1;  ///< 2 for a pair of 16-bit floats
  word mask = ~word{0};
  word sign = 0;
};

enum class state_space : std::uint8_t { generic, global, shared, local, parameter, code };
/// The threads for which an access is atomic. PTX calls one that has no scope weak.
enum class memory_scope : std::uint8_t { none, block, gpu, system };

/// How undefined inputs reach an instruction's results.
enum class data_flow : std::uint8_t {
  computes,  ///< any of them spoils the results
  moves,     ///< the same, but only bits change places
  merges,    ///< the results may take their bits from any input, so they are undefined only if all are
  own,       ///< the handler sees to it
};

struct slot {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

class warp;
struct instruction;
struct function;
struct variable;

using handler = void (*)(warp&, const instruction&, lane_mask);

struct instruction {
  handler run = nullptr;
  std::uint32_t rank = 0;  ///< lanes that have diverged run lowest first, and so meet again
  data_flow flow = data_flow::own;
  bool guarded = false;
  bool falls_through = true;
  operand guard;
  int inputs = 0;
  int outputs = 0;
  std::array<operand, 5> in{};
  std::array<operand, 4> out{};

  value_type type;
  value_type source_type;
  int mode = 0;  ///< each opcode's own
  int rounding = FE_TONEAREST;
  bool flushes = false;
  bool saturates = false;
  bool rectifies = false;

  state_space space = state_space::generic;
  memory_scope scope = memory_scope::none;
  bool acquires = false;
  bool releases = false;
  word offset = 0;
  word target_offset = 0;  ///< of a copy
  std::uint32_t site = 0;  ///< its number among all that access memory

  std::vector<int> targets;  ///< of a branch, relative to it
  function* callee = nullptr;
  std::vector<slot> arguments, results;
  const variable* symbol = nullptr;

  std::string_view text;
  std::string_view file;  ///< with -lineinfo
  std::uint64_t line = 0;
  std::string problem;  ///< why it cannot run
};

/// The instruction's text on one line, with its place in the source if that is known.
std::string describe(const instruction& i);

/// Gives each instruction its rank: after all that can lead to it, except round a loop, and a loop before its exits.
void rank_instructions(std::vector<instruction>& code);

}  // namespace sim::ptx

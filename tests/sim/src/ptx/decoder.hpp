#pragma once

// Turns a function's body into instructions. Each opcode has a reader, which takes its modifiers and operands from the
// decoder. A modifier that no reader takes makes the instruction one that the simulator lacks.

#include <initializer_list>
#include <unordered_map>

#include "module.hpp"

namespace sim::ptx {

class decoder {
 public:
  explicit decoder(function& f);
  program finish();

  /// The instruction that is being read.
  instruction& current() { return current_; }
  lexer& text() { return text_; }

  bool take(std::string_view modifier);
  /// Takes whichever of these is there, and returns its place in the list: -1 for none.
  int take_one(std::initializer_list<std::string_view> modifiers);
  /// The same where one must be there.
  int choose(std::initializer_list<std::string_view> modifiers);
  /// Drops the hints to caches, which change no result.
  void drop_cache_hints();
  /// Takes the first type that is left.
  value_type take_type();

  void output();
  /// `d` or `d|p`.
  void output_pair();
  void input(value_type type = {});
  std::optional<word> constant_of(operand o) const {
    return o.constant ? std::optional(made_.constants[o.index][0]) : std::nullopt;
  }
  bool has_more_operands() const { return text_.peek() == ","; }
  bool at_vector();
  /// One operand, or several in braces. Returns how many.
  int output_vector();
  int input_vector(value_type type);
  /// `[a + offset]`, as an input.
  void address();
  void branch_target();
  void branch_table();
  /// The names in parentheses of a call's parameters.
  std::vector<slot> parameter_list();
  /// A function's name, or an input.
  void callee();

 private:
  struct symbol {
    operand value;                             ///< of a register or a constant
    state_space space = state_space::generic;  ///< for an address
    slot in_frame;                             ///< for a local one
    const variable* declared = nullptr;        ///< for a global or shared one
    bool too_wide = false;
  };
  struct jump {
    std::size_t from, entry;
    std::string_view label;
  };
  struct scope {
    std::unordered_map<std::string_view, symbol> symbols;
    std::unordered_map<std::string_view, symbol> register_ranges;  ///< %r for %r<9>
    std::unordered_map<std::string_view, std::size_t> labels;
    std::vector<jump> jumps;
  };

  void read_directive(std::string_view directive);
  void read_registers();
  void read_label(std::string_view name);
  void read_instruction(lexer start);
  void read_opcode();
  void close_scope();

  symbol find(std::string_view name);
  operand value_of(const symbol& s);
  operand literal(value_type type);
  operand constant(word value);
  operand new_register() { return {made_.registers++, false}; }
  /// Runs `helper` just before the present instruction, and returns its result.
  operand computed_by(instruction helper);
  void separator();

  function& function_;
  lexer text_;
  program made_;
  std::vector<scope> scopes_;
  std::unordered_map<word, std::uint32_t> constants_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_tables_;
  std::string_view file_;
  std::uint64_t line_ = 0;

  instruction current_;
  std::vector<std::string_view> modifiers_;
  std::vector<std::string_view> labels_;  ///< that it may branch to
};

using opcode_reader = void (*)(decoder&);

/// Where an opcode is in both, the instruction's last type decides.
struct opcode_table {
  std::unordered_map<std::string_view, opcode_reader> general, on_floats;
};

void add_integer_opcodes(opcode_table& table);
void add_bit_opcodes(opcode_table& table);
void add_float_opcodes(opcode_table& table);
void add_conversion_opcodes(opcode_table& table);
void add_comparison_opcodes(opcode_table& table);
void add_memory_opcodes(opcode_table& table);
void add_copy_opcodes(opcode_table& table);
void add_collective_opcodes(opcode_table& table);
void add_control_opcodes(opcode_table& table);

/// CUDA's guide and headers begin a compare-and-swap loop with a plain load. Its value is only a guess that the swap
/// then checks, so such a load counts as atomic.
void accept_guesses_for_swaps(std::vector<instruction>& code);

/// bar.warp.sync, which shares its opcode with the barriers of a block.
void read_warp_barrier(decoder& d);

/// The instruction that reads a special register, such as %tid.x; none for another name.
std::optional<instruction> special_register(std::string_view name);

}  // namespace sim::ptx

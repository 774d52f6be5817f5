#pragma once

// The PTX of one object file: its variables, and its functions, each decoded when it is first needed.

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "instruction.hpp"
#include "lexer.hpp"

namespace sim::ptx {

class module;

struct variable {
  std::string_view name;
  state_space space = state_space::global;
  value_type element;
  std::size_t bytes = 0;  ///< zero for the dynamic shared memory
  std::size_t alignment = 1;
  bool read_only = false;
  bool managed = false;
  std::string_view initializer;
  module* owner = nullptr;
};

/// Reads a declaration's alignment and type, which follow its state space.
variable read_attributes(lexer& text);
/// Reads its name and its dimensions.
variable read_name(lexer& text, variable attributes);
/// Reserves an aligned place for the variable, after the `used` bytes.
slot place(const variable& v, std::uint32_t& used);

struct program {
  std::vector<instruction> code;
  std::vector<lane_values> constants;
  std::vector<lane_flags> constant_flags;
  std::uint32_t registers = 0;
  std::uint32_t frame_bytes = 0;
  std::set<const variable*> shared;
  std::set<function*> callees;
};

struct function {
  /// Throws `unsupported` for a body that it cannot read. An instruction that it lacks fails only when it is reached.
  const program& decoded();
  /// Of this function and of those that it calls by name.
  std::size_t static_shared_bytes();

  std::string_view name;
  module* owner = nullptr;
  bool is_kernel = false;
  std::vector<std::string_view> parameter_names, result_names;
  std::vector<slot> parameters, results;
  std::uint32_t parameter_bytes = 0;
  std::uint64_t most_threads = 0;  ///< zero sets no bound
  std::array<std::uint64_t, 3> required_threads{};
  std::string_view body;  ///< empty if the runtime supplies it
  std::unique_ptr<program> cache;
};

class module {
 public:
  /// The text must outlive the module.
  explicit module(std::string_view text);
  module(const module&) = delete;
  module& operator=(const module&) = delete;

  function* find_function(std::string_view name);
  const variable* find_variable(std::string_view name) const;
  /// Keeps a variable that a function declares.
  const variable& adopt(variable v);
  std::string_view file(std::uint64_t number) const;
  /// 80 for sm_80.
  int architecture() const { return architecture_; }

 private:
  void read_function(lexer& text, bool is_kernel);
  void read_variable(lexer& text, std::string_view space);

  std::unordered_map<std::string_view, function> functions_;
  std::unordered_map<std::string_view, const variable*> named_variables_;
  std::deque<variable> variables_;
  std::map<std::uint64_t, std::string_view> files_;
  int architecture_ = 0;
};

std::string demangled(std::string_view name);

}  // namespace sim::ptx

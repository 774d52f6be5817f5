#pragma once

// Splits PTX text into words, strings and punctuation.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sim::ptx {

/// Text that the simulator cannot read, or whose meaning it lacks.
struct unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class lexer {
 public:
  explicit lexer(std::string_view text) : text_(text) { advance(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token_; }
  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  /// An integer, or the bits of a float in hexadecimal.
  std::uint64_t number();
  bool at_number() const;

  /// Skips from the present token to the end of its line.
  void skip_line();
  /// Skips from the present token past the next `end`, and returns what came before that.
  std::string_view skip_past(char end);
  /// Skips a block in braces, and returns it with them.
  std::string_view skip_block();

 private:
  void advance();
  void skip_blanks();
  std::size_t token_start() const { return static_cast<std::size_t>(token_.data() - text_.data()); }

  std::string_view text_;
  std::size_t at_ = 0;
  std::string_view token_;
};

}  // namespace sim::ptx

#include "lexer.hpp"

#include <algorithm>
#include <charconv>

namespace sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%';
}

}  // namespace

std::string_view lexer::next() {
  const std::string_view token = token_;
  if (token.empty()) throw unsupported("the text ends too soon");
  advance();
  return token;
}

bool lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void lexer::expect(std::string_view token) {
  if (!accept(token))
    throw unsupported("'" + std::string(token_) + "' stands where '" + std::string(token) + "' should");
}

bool lexer::at_number() const { return !token_.empty() && (is_digit(token_[0]) || token_ == "-"); }

std::uint64_t lexer::number() {
  if (accept("-")) return 0 - number();
  const std::string_view token = next();
  std::string_view digits = token.ends_with('U') ? token.substr(0, token.size() - 1) : token;
  int base = digits.starts_with('0') ? 8 : 10;
  if (base == 8 && digits.size() > 2 && !is_digit(digits[1])) {
    base = digits[1] == 'b' || digits[1] == 'B' ? 2 : 16;
    digits.remove_prefix(2);
  }
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end()) throw unsupported("'" + std::string(token) + "' is no number");
  return value;
}

void lexer::skip_line() {
  at_ = std::min(text_.find('\n', token_start()), text_.size());
  advance();
}

std::string_view lexer::skip_past(char end) {
  const std::size_t start = token_start();
  const std::size_t found = text_.find(end, start);
  if (found == std::string_view::npos) throw unsupported("the text ends too soon");
  at_ = found + 1;
  advance();
  return text_.substr(start, found - start);
}

std::string_view lexer::skip_block() {
  const std::size_t start = token_start();
  if (token_ != "{") expect("{");
  for (int depth = 1; depth > 0; ++at_) {
    if (at_ < text_.size() && text_[at_] == '/') skip_blanks();
    if (at_ == text_.size()) throw unsupported("a block has no end");
    depth += static_cast<int>(text_[at_] == '{') - static_cast<int>(text_[at_] == '}');
  }
  const std::string_view block = text_.substr(start, at_ - start);
  advance();
  return block;
}

void lexer::skip_blanks() {
  while (at_ < text_.size()) {
    const std::string_view rest = text_.substr(at_);
    if (rest[0] >= 0 && rest[0] <= ' ') {
      ++at_;
    } else if (rest.starts_with("//")) {
      at_ += std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      at_ += std::min(rest.find("*/"), rest.size() - 2) + 2;
    } else {
      return;
    }
  }
}

// An opcode keeps its modifiers, as in ld.global.L2::128B.u32. Directives come apart, as in .reg.b32.
void lexer::advance() {
  skip_blanks();
  const std::size_t start = at_;
  const char first = at_ < text_.size() ? text_[at_++] : '\0';
  if (first == '"') {
    at_ = std::min(text_.find('"', at_), text_.size() - 1) + 1;
  } else if (first == '.' || is_in_word(first)) {
    while (at_ < text_.size()) {
      if (is_in_word(text_[at_]) || (text_[at_] == '.' && first != '.')) {
        ++at_;
      } else if (text_.substr(at_).starts_with("::")) {
        at_ += 2;
      } else {
        break;
      }
    }
  }
  token_ = text_.substr(start, at_ - start);
}

}  // namespace sim::ptx

#include "text.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <stdexcept>
#include <utility>
#include <vector>

namespace example {

namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t";
  const std::size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) + 1 - first);
}

}  // namespace

line_reader::line_reader(std::string path) : path_(std::move(path)) {
  std::ifstream file(path_, std::ios::binary);
  if (!file) throw std::runtime_error("cannot open " + path_);
  std::vector<char> piece(1 << 16);
  while (file.read(piece.data(), std::ssize(piece)) || file.gcount() > 0) text_.append(piece.data(), file.gcount());
  if (file.bad()) throw std::runtime_error("cannot read " + path_);
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF"))
    throw std::runtime_error(path_ + ": line 1: the file is UTF-16; save it as UTF-8");
  for (const std::string_view magic : {"\x1F\x8B", "PK\x03\x04", "\x28\xB5\x2F\xFD", "\xFD\x37zXZ", "PAR1\x15"}) {
    if (text_.starts_with(magic))
      throw std::runtime_error(path_ + ": line 1: the file is compressed; unpack it, or save it as plain text");
  }
  rewind();
}

void line_reader::rewind() {
  constexpr std::string_view bom = "\xEF\xBB\xBF";
  next_ = text_.starts_with(bom) ? bom.size() : 0;
  number_ = 0;
}

bool line_reader::next() {
  while (next_ < text_.size()) {
    start_ = next_;
    const std::string_view rest = std::string_view(text_).substr(start_);
    length_ = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; }) - rest.begin();
    next_ += length_ + (rest.substr(length_).starts_with("\r\n") ? 2 : 1);
    ++number_;
    if (!trimmed(line()).empty()) return true;
  }
  return false;
}

void line_reader::refuse(const std::string& cause) const {
  throw std::runtime_error(path_ + ": line " + std::to_string(number_) + ": " + cause);
}

std::string_view unquoted(std::string_view field) {
  field = trimmed(field);
  const bool in_quotes = field.size() >= 2 && field.starts_with('"') && field.ends_with('"');
  return in_quotes ? trimmed(field.substr(1, field.size() - 2)) : field;
}

bool split_fields(std::string_view line, std::string_view separator, std::vector<std::string_view>& fields) {
  fields.clear();
  bool quoted = false;
  for (std::size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') quoted = !quoted;
    if (i < line.size() && (quoted || line[i] != separator[0] || !line.substr(i).starts_with(separator))) continue;
    fields.push_back(unquoted(line.substr(start, i - start)));
    start = i + separator.size();
    i = start - 1;
  }
  return !quoted;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::int64_t value = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (problem != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t most = 40;
  std::string start(text.substr(0, most));
  for (char& c : start) c = c >= ' ' && c <= '~' ? c : '?';
  return '"' + start + (text.size() > most ? "...\"" : "\"");
}

}  // namespace example

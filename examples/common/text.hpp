#pragma once

// The examples' one reader of text.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace example {

/// The lines of a UTF-8 file, with or without a BOM. A line ends at LF, CRLF, CR or the file's end.
class line_reader {
 public:
  /// Reads the whole file, which may be a pipe.
  explicit line_reader(std::string path);

  /// Moves to the next line that is not blank. Returns false if there is none.
  bool next();
  /// Goes back to before the first line.
  void rewind();

  /// The line, without its end.
  std::string_view line() const { return std::string_view(text_).substr(start_, length_); }
  /// The line's number, from 1. Blank lines count.
  std::int64_t number() const { return number_; }
  /// Throws "PATH: line NUMBER: CAUSE".
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  std::string path_;
  std::string text_;
  std::size_t start_ = 0;
  std::size_t length_ = 0;
  std::size_t next_ = 0;
  std::int64_t number_ = 0;
};

/// A field without the blanks and the double quotes around it.
std::string_view unquoted(std::string_view field);

/// Puts a line's fields in `fields`, each unquoted. A separator between quotes is text. Returns false if a quotation
/// mark is not closed.
bool split_fields(std::string_view line, std::string_view separator, std::vector<std::string_view>& fields);

/// A whole decimal integer that fits 64 bits, with an optional sign.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// The start of some text, in quotes and safe to print.
std::string excerpt(std::string_view text);

}  // namespace example

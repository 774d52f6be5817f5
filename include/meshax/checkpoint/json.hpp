#pragma once

// Reads JSON that anyone may have written. Every mistake is an error that names the file and the field.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include <meshax/checkpoint/limits.hpp>

namespace meshax::detail {

using json = nlohmann::json;

/// The library parses any depth, but recurses to copy, compare and print.
MESHAX_INLINE void check_json_depth(std::string_view text, std::string_view where);

/// Python writes NaN and Infinity bare, which JSON forbids. This makes strings of them in `quoted`, and returns
/// that, or `text` itself if it has none.
MESHAX_INLINE std::string_view quote_non_finite(std::string_view text, std::string& quoted);

MESHAX_INLINE json parse_json(std::string_view text, std::string_view where);

/// A value within a document, which must outlive it.
class json_field {
 public:
  json_field(const json& value, std::string_view where, std::string_view key = "the document")
      : value_(&value), where_(where), key_(key) {}

  const json& value() const { return *value_; }
  std::string_view where() const { return where_; }
  std::string_view key() const { return key_; }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    if (!condition) fail(where_, ": ", parts...);
  }

  MESHAX_INLINE void expect(bool condition, std::string_view wanted) const;
  MESHAX_INLINE std::optional<json_field> find(std::string_view key) const;
  MESHAX_INLINE json_field operator[](std::string_view key) const;
  MESHAX_INLINE const std::string& text() const;
  MESHAX_INLINE std::string text_or(std::string_view key, std::string_view otherwise) const;

  index_t count() const {
    expect(value_->is_number_unsigned() && value_->get<std::uint64_t>() <= std::numeric_limits<index_t>::max(),
           "a whole number from 0 to the limit of 2^63 - 1");
    return value_->get<index_t>();
  }

  MESHAX_INLINE std::vector<json_field> elements() const;
  MESHAX_INLINE std::vector<json_field> members() const;
  MESHAX_INLINE dims extents() const;

 private:
  const json* value_;
  std::string_view where_;
  std::string_view key_;
};

MESHAX_INLINE json json_of(const dims& values);

/// Throws if a string in it is not UTF-8. `what` names the caller's text.
MESHAX_INLINE std::string json_text(const json& value, std::string_view what);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/json.ipp>
#endif

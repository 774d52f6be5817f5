#pragma once

#include <meshax/checkpoint/json.hpp>

namespace meshax::detail {

void check_json_depth(std::string_view text, std::string_view where) {
  index_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && (text[i] == '[' || text[i] == '{')) {
      require(++depth <= max_json_depth, where, " nests too deeply; the limit is ", max_json_depth, " levels");
    } else if (!in_string && (text[i] == ']' || text[i] == '}')) {
      --depth;
    }
  }
}

std::string_view quote_non_finite(std::string_view text, std::string& quoted) {
  quoted.clear();
  std::size_t copied = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      in_string = !in_string;
    } else if (!in_string && i >= copied) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (!text.substr(i).starts_with(word)) continue;
        quoted += concat(text.substr(copied, i - copied), "\"", word, "\"");
        copied = i + word.size();
      }
    }
  }
  if (copied == 0) return text;
  quoted += text.substr(copied);
  return quoted;
}

json parse_json(std::string_view text, std::string_view where) {
  check_json_depth(text, where);
  try {
    std::string quoted;
    return json::parse(quote_non_finite(text, quoted));
  } catch (const json::exception& cause) {
    fail(where, " is not valid JSON: ", in_quotes(cause.what()));
  }
}

void json_field::expect(bool condition, std::string_view wanted) const {
  if (!condition) fail(where_, ": ", in_quotes(key_), " must be ", wanted, ", not ", in_quotes(value_->dump()));
}

std::optional<json_field> json_field::find(std::string_view key) const {
  expect(value_->is_object(), "an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return json_field(*found, where_, found.key());
}

json_field json_field::operator[](std::string_view key) const {
  const std::optional<json_field> found = find(key);
  if (!found) fail(where_, ": ", in_quotes(key), " is missing");
  return *found;
}

const std::string& json_field::text() const {
  expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string json_field::text_or(std::string_view key, std::string_view otherwise) const {
  const std::optional<json_field> found = find(key);
  return found ? found->text() : std::string(otherwise);
}

std::vector<json_field> json_field::elements() const {
  expect(value_->is_array(), "a list");
  std::vector<json_field> fields;
  for (const json& element : *value_) fields.emplace_back(element, where_, key_);
  return fields;
}

std::vector<json_field> json_field::members() const {
  expect(value_->is_object(), "an object");
  std::vector<json_field> fields;
  for (auto it = value_->begin(); it != value_->end(); ++it) fields.emplace_back(*it, where_, it.key());
  return fields;
}

dims json_field::extents() const {
  expect(value_->is_array(), "a list");
  check(value_->size() <= max_rank, in_quotes(key_), " has ", value_->size(), " dimensions; the limit is ", max_rank);
  dims result;
  for (const json_field& extent : elements()) result[result.rank++] = extent.count();
  return result;
}

std::string json_text(const json& value, std::string_view what) {
  try {
    return value.dump();
  } catch (const json::type_error&) {
    fail(what, " is not UTF-8 text; encode binary values, as hexadecimal for example");
  }
}

json json_of(const dims& values) {
  json list = json::array();
  for (int d = 0; d < values.rank; ++d) list.push_back(values[d]);
  return list;
}

}  // namespace meshax::detail

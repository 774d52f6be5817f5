#pragma once

#include <meshax/core/error.hpp>

namespace meshax::detail {

void append(std::string& text, std::string_view part) { text += part; }
void append_integer(std::string& text, long long part) { text += std::to_string(part); }
void append_integer(std::string& text, unsigned long long part) { text += std::to_string(part); }

text_part::text_part(const char* part)
    : part_(part), append_([](std::string& text, const void* chars) { text += static_cast<const char*>(chars); }) {}

std::string join_parts(std::initializer_list<text_part> parts) {
  std::string text;
  for (const text_part& part : parts) part.append_to(text);
  return text;
}

void throw_error(std::initializer_list<text_part> parts) { throw error("meshax: " + join_parts(parts)); }

}  // namespace meshax::detail

#pragma once

#include <meshax/core/error.hpp>

namespace meshax::detail {

text_part::text_part(const char* part)
    : part_(part), append_([](std::string& text, const void* chars) { text += static_cast<const char*>(chars); }) {}

[[gnu::noinline]] MESHAX_INLINE std::string join_parts(std::initializer_list<text_part> parts) {
  std::string text;
  for (const text_part& part : parts) part.append_to(text);
  return text;
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>

#include <meshax/checkpoint/limits.hpp>

namespace meshax::detail {

bool within_limit(const dims& shape, std::size_t unit, index_t limit) {
  auto size = static_cast<index_t>(unit);
  for (int d = 0; d < shape.rank; ++d) {
    if (__builtin_mul_overflow(size, greater(1, shape[d]), &size) || size > limit) return false;
  }
  return true;
}

inline bool is_control(unsigned char c) { return c < ' ' || c == 0x7f; }

std::string in_quotes(std::string_view text) {
  std::string shown(text.substr(0, max_name_bytes));
  std::ranges::replace_if(shown, is_control, '?');
  return concat("\"", shown, text.size() > shown.size() ? "...\"" : "\"");
}

void check_name_stays_inside(std::string_view name, std::string_view where) {
  const std::string framed = concat("/", name, "/");
  const auto has = [&](std::string_view part) { return framed.find(part) != std::string::npos; };
  require(!has("//") && !has("/./") && !has("/../") && !has("\\") && !has({"\0", 1}), where, ": ", in_quotes(name),
          " is not an array name: a name is a relative path with no empty, \".\" or \"..\" part");
}

void check_name_to_save(std::string_view name) {
  check_name_stays_inside(name, "save_checkpoint");
  require(name.size() <= max_name_bytes && std::ranges::none_of(name, is_control), "save_checkpoint: ", in_quotes(name),
          " is not an array name: use at most ", max_name_bytes, " bytes, and no control characters");
  const std::string framed = concat("/", name, "/");
  for (const std::string_view reserved : {"/.", "/__", "/zarr.json/", "/manifest.ocdbt/", "/_METADATA/",
                                          "/_CHECKPOINT_METADATA/", "/_sharding/", "/checkpoint/"}) {
    require(framed.find(reserved) == std::string::npos, "save_checkpoint: the array name ", in_quotes(name),
            " is reserved by Zarr or Orbax");
  }
}

}  // namespace meshax::detail

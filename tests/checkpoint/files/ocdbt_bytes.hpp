#pragma once

// Builds OCDBT's records, also such as TensorStore would never write.

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include <meshax/checkpoint/crc32c.hpp>

namespace test {

inline std::string varints(std::initializer_list<std::uint64_t> values) {
  std::string bytes;
  for (std::uint64_t value : values) {
    for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
    bytes += static_cast<char>(value);
  }
  return bytes;
}

/// `rest` is the version, the compression format and the body.
inline std::string ocdbt_record(std::string_view magic, std::string_view rest) {
  std::string record(magic);
  const auto append = [&](auto number) { record.append(reinterpret_cast<const char*>(&number), sizeof(number)); };
  append(std::uint64_t{rest.size() + 16});
  record += rest;
  append(meshax::detail::crc32c(record));
  return record;
}

}  // namespace test

#pragma once

#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/orbax/ocdbt_record.hpp>

namespace meshax::detail {

/// A frame need not state its size, and what it states need not be true. So the room grows as the data needs it.
inline std::string decompress_ocdbt_body(std::string_view packed, std::string_view where) {
  for (std::size_t room = 8 * packed.size() + 4096;; room *= 4) {
    std::string body(std::min(room, max_ocdbt_node_bytes), '\0');
    const std::size_t result = ZSTD_decompress(body.data(), body.size(), packed.data(), packed.size());
    if (ZSTD_isError(result) == 0) return body.substr(0, result);
    require(ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall, where,
            " is damaged: zstd says: ", ZSTD_getErrorName(result));
    require(room < max_ocdbt_node_bytes, where, " decompresses to more than the limit of ", max_ocdbt_node_bytes,
            " bytes");
  }
}

std::string read_ocdbt_record(const stored_value& stored, std::string_view magic) {
  const std::string& where = stored.where();
  const std::string whole_record = stored.text(max_ocdbt_node_bytes);
  const std::span<const std::byte> raw = std::as_bytes(std::span(whole_record));
  constexpr std::size_t least_bytes = 18;
  require(raw.size() >= least_bytes, where, " is truncated: it has only ", raw.size(), " bytes");
  require(whole_record.starts_with(magic), where, " is damaged: it does not start as an OCDBT ",
          magic == ocdbt_node_magic ? "node" : "manifest", " does");
  const auto length = load_bytes<std::uint64_t>(&raw[magic.size()]);
  require(length == raw.size(), where, " is damaged or truncated: it has ", raw.size(), " bytes, and its header says ",
          length);
  const std::size_t covered = raw.size() - sizeof(std::uint32_t);
  require(crc32c(raw.first(covered)) == load_bytes<std::uint32_t>(&raw[covered]), where,
          " is damaged: its CRC-32C checksum does not match");

  ocdbt_cursor in(std::string_view(whole_record).substr(0, covered), where);
  in.bytes(magic.size() + sizeof(length));
  const std::uint64_t version = in.number();
  require(version == 0, where, ": OCDBT version ", version, " is not supported");
  const std::uint64_t compression = in.number();
  require(compression <= 1, where, ": OCDBT's compression format ", compression, " is not supported");
  const std::string_view body = in.bytes(covered - in.position());
  return compression == 0 ? std::string(body) : decompress_ocdbt_body(body, where);
}

void ocdbt_cursor::expect_end() const { check(position_ == body_.size(), "it goes on after its last field"); }

std::string_view ocdbt_cursor::bytes(std::uint64_t size) {
  check(size <= body_.size() - position_, "it ends before its last field");
  position_ += size;
  return body_.substr(position_ - size, size);
}

std::uint64_t ocdbt_cursor::number() {
  std::uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto next = static_cast<std::uint64_t>(byte());
    check(shift < 63 || next <= 1, "a number has more than 64 bits");
    value |= (next & 0x7f) << shift;
    if (next < 0x80) return value;
  }
}

ocdbt_cursor::column ocdbt_cursor::numbers(std::size_t count) {
  column values(count);
  for (std::uint64_t& value : values) value = number();
  return values;
}

void ocdbt_cursor::skip_numbers(std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) number();
}

std::size_t ocdbt_cursor::entry_count() {
  const std::uint64_t count = number();
  require(count <= max_ocdbt_entries, where_, " has ", count, " entries; the limit is ", max_ocdbt_entries);
  check(count <= body_.size() - position_, "it is too short for its ", count, " entries");
  return count;
}

packed_strings ocdbt_cursor::strings(std::size_t count, column* marks) {
  column shared(count);
  for (std::size_t i = 1; i < count; ++i) shared[i] = number();
  const column added = numbers(count);
  if (marks != nullptr) *marks = numbers(count);

  packed_strings all;
  std::uint64_t length = 0;
  for (std::size_t i = 0; i < count; ++i) {
    check(shared[i] <= length, "a key or a path shares more bytes than the one before it has");
    require(added[i] <= max_ocdbt_key_bytes - shared[i], where_, " has a key or a path over the limit of ",
            max_ocdbt_key_bytes, " bytes");
    length = shared[i] + added[i];
    check(marks == nullptr || (*marks)[i] <= length, "a prefix is longer than its key or path");
    require(all.ends_.back() + length <= max_ocdbt_text_bytes, where_, " has keys or paths over the limit of ",
            max_ocdbt_text_bytes, " bytes in all");
    all.ends_.push_back(static_cast<std::uint32_t>(all.ends_.back() + length));
  }
  all.text_.reserve(all.ends_.back());
  for (std::size_t i = 0; i < count; ++i) {
    if (i > 0) all.text_.append(all.text_, all.ends_[i - 1], shared[i]);
    all.text_.append(bytes(added[i]));
  }
  return all;
}

}  // namespace meshax::detail

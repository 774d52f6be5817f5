#pragma once

// What OCDBT's manifests and nodes share: a header, a body that may be compressed, a checksum, and numbers stored a
// column at a time. The specification is at https://google.github.io/tensorstore/kvstore/ocdbt/.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/key_store.hpp>

namespace meshax::detail {

inline constexpr std::string_view ocdbt_manifest_magic = "\x0c\xdb\x3a\x2a";
inline constexpr std::string_view ocdbt_node_magic = "\x0c\xdb\x20\xde";

/// The body of a manifest or a node, verified and decompressed.
MESHAX_INLINE std::string read_ocdbt_record(const stored_value& stored, std::string_view magic);

/// Strings in one allocation.
class packed_strings {
 public:
  std::size_t size() const { return ends_.size() - 1; }
  std::size_t bytes() const { return text_.size() + ends_.size() * sizeof(std::uint32_t); }
  std::string_view operator[](std::size_t i) const { return {text_.data() + ends_[i], ends_[i + 1] - ends_[i]}; }

 private:
  friend class ocdbt_cursor;

  std::string text_;
  std::vector<std::uint32_t> ends_{0};
};

/// Reads a body from its start. Every mistake is an error that names it.
class ocdbt_cursor {
 public:
  using column = std::vector<std::uint64_t>;

  ocdbt_cursor(std::string_view body, std::string_view where) : body_(body), where_(where) {}

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    if (!condition) fail(where_, " is damaged: ", parts...);
  }

  std::size_t position() const { return position_; }
  MESHAX_INLINE void expect_end() const;

  MESHAX_INLINE std::string_view bytes(std::uint64_t size);
  int byte() { return static_cast<unsigned char>(bytes(1)[0]); }
  MESHAX_INLINE std::uint64_t number();
  MESHAX_INLINE column numbers(std::size_t count);
  MESHAX_INLINE void skip_numbers(std::size_t count);

  /// A number of entries, each of which takes at least a byte of the rest.
  MESHAX_INLINE std::size_t entry_count();

  /// Strings that each begin with a part of the one before. With `marks`, each also has a position within it.
  MESHAX_INLINE packed_strings strings(std::size_t count, column* marks);

 private:
  std::string_view body_;
  std::string_view where_;
  std::size_t position_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/ocdbt_record.ipp>
#endif

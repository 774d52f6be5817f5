#pragma once

// What a Zarr array's metadata says, and the zarr.json that says it in Zarr v3.

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/conversion.hpp>
#include <meshax/checkpoint/zarr/chunk_checksums.hpp>
#include <meshax/checkpoint/zarr/codec_list.hpp>
#include <meshax/checkpoint/zarr/data_type.hpp>

namespace meshax::detail {

struct zarr_array {
  data_type type;  // as it is read
  dims shape;
  dims chunk_shape;  // of one file
  byte_codecs codecs;
  std::vector<shard_layout> shards;  // the outermost first
  std::optional<element_conversion> conversion;
  element_bytes_value fill{};  // of the stored type
  bool key_prefix = true;
  char key_separator = '.';
  bool complete = false;                             // every chunk was written, so an absent one is damage
  std::shared_ptr<const chunk_checksums> checksums;  // null for version 1, and for other tools' arrays
  bool ours = false;
  std::vector<std::string> dimension_names;  // for a save

  data_type stored_type() const { return conversion ? conversion->from : type; }

  bool has_our_codecs() const {
    return codecs.crc32c && !codecs.big_endian && !codecs.order.transposes() && shards.empty() && !conversion;
  }

  /// Numbers that are unpacked become float64, as in xarray.
  MESHAX_INLINE void adopt(std::optional<element_conversion> meaning);

  MESHAX_INLINE std::string chunk_key(const dims& position) const;
};

MESHAX_INLINE void check_limits(const zarr_array& array, std::string_view where);
[[noreturn]] MESHAX_INLINE void refuse_data_type(const json_field& field, std::string_view name, std::string_view kind);
MESHAX_INLINE data_type parse_data_type(const json_field& field);
MESHAX_INLINE char parse_key_separator(const json_field& field, const std::string& separator);
MESHAX_INLINE void parse_key_encoding(const json_field& field, zarr_array& array);

/// Zarr forbids a reader to go on past a field that it does not know, unless the field says that it may.
MESHAX_INLINE void refuse_unknown_fields(const json_field& root, std::initializer_list<std::string_view> known);

MESHAX_INLINE void check_zarr_version(const json_field& root);

/// `ours` is the attribute "meshax" of a group or of an array. Returns its version.
MESHAX_INLINE index_t check_format_version(const json_field& ours);

MESHAX_INLINE zarr_array parse_zarr_array(std::string_view text, std::string_view where);

/// The zarr.json of an array of our own.
MESHAX_INLINE std::string zarr_array_text(const zarr_array& array, int zstd_level, const chunk_checksums& checksums);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/array_metadata.ipp>
#endif

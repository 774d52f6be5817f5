#pragma once

// The zarr.json of one Zarr v3 array.

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/limits.hpp>
#include <meshax/checkpoint/zarr/chunk_checksums.hpp>
#include <meshax/checkpoint/zarr/data_type.hpp>

namespace meshax::detail {

class json_field;

inline constexpr std::string_view how_to_convert =
    "; rewrite it in Python as Zarr v3 with zstd or no compression: "
    "zarr.create_array(new_path, data=zarr.open_array(old_path)[...])";

/// What follows the `bytes` codec, in this order.
struct byte_codecs {
  bool zstd = false;
  bool crc32c = false;
};

/// The `sharding_indexed` codec: each file holds a grid of inner chunks and an index.
struct shard_layout {
  dims inner_shape;
  bool index_at_start = false;
  bool index_crc32c = false;
};

MESHAX_INLINE dims grid_of(const dims& shape, const dims& chunk_shape);

struct zarr_array {
  data_type type;
  dims shape;
  dims chunk_shape;  // of one file
  byte_codecs codecs;
  std::optional<shard_layout> shards;
  element_bytes_value fill{};
  bool key_prefix = true;
  char key_separator = '.';
  bool complete = false;                             // every chunk was written, so an absent one is damage
  std::shared_ptr<const chunk_checksums> checksums;  // null for version 1, and for other tools' arrays
  bool ours = false;

  MESHAX_INLINE std::string chunk_key(const dims& position) const;
};

MESHAX_INLINE void check_limits(const zarr_array& array, std::string_view where);
MESHAX_INLINE data_type parse_data_type(const json_field& field);

/// A codec, a grid or a key encoding is an object with a name and a configuration, or only the name.
MESHAX_INLINE const std::string& extension_name(const json_field& field);

MESHAX_INLINE std::string extension_setting(const json_field& field, std::string_view key, std::string_view otherwise);
MESHAX_INLINE byte_codecs parse_byte_codecs(const json_field& list);
MESHAX_INLINE dims parse_chunk_shape(const json_field& field, const dims& shape);
MESHAX_INLINE shard_layout parse_shard_layout(const json_field& settings, const dims& file_shape);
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

#pragma once

// How a Zarr chunk is encoded. Every shape here is in the array's own dimensions, whatever a codec has transposed.

#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/limits.hpp>

namespace meshax::detail {

class json_field;

inline constexpr std::string_view how_to_convert =
    "; rewrite it in Python with the default codecs: "
    "zarr.create_array(new_path, data=zarr.open_array(old_path)[...])";

/// The order in which a file runs through the array's dimensions.
struct dimension_order {
  dims outermost_first;  // of rank 0 for row-major order

  bool transposes() const { return outermost_first.rank != 0; }

  /// This order, and then a `transpose` codec's.
  MESHAX_INLINE dimension_order then(const dims& permutation) const;
  static MESHAX_INLINE dims reversal(int rank);

  MESHAX_INLINE dims to_stored(const dims& values) const;
  MESHAX_INLINE dims to_array(const dims& values) const;
  box to_stored(const box& part) const { return {to_stored(part.start), to_stored(part.shape)}; }
  box to_array(const box& part) const { return {to_array(part.start), to_array(part.shape)}; }
};

/// `deflate` has gzip's or zlib's framing.
enum class compression { none, zstd, deflate, blosc };

struct byte_codecs {
  compression compressor = compression::none;
  bool crc32c = false;  // after the compressor
  bool big_endian = false;
  dimension_order order{};

  /// Whether any part of a chunk can be read without the rest.
  bool seekable() const { return compressor == compression::none && !crc32c; }
};

/// The `sharding_indexed` codec: a grid of inner chunks and an index.
struct shard_layout {
  dims inner_shape;
  dimension_order order;  // of the index
  bool index_at_start = false;
  bool index_crc32c = false;
};

MESHAX_INLINE dims grid_of(const dims& shape, const dims& chunk_shape);
MESHAX_INLINE dims parse_chunk_shape(const json_field& field, const dims& shape);

/// A codec, a grid or a key encoding is an object with a name and a configuration, or only the name.
MESHAX_INLINE const std::string& extension_name(const json_field& field);

MESHAX_INLINE std::string extension_setting(const json_field& field, std::string_view key, std::string_view otherwise);

/// `none` for a name that is no compressor of ours.
MESHAX_INLINE compression compression_named(std::string_view name);

/// Zarr v3's list for a chunk of this shape. Adds its levels of shards, the outermost first.
MESHAX_INLINE byte_codecs parse_codecs(const json_field& list, const dims& shape, std::vector<shard_layout>& shards,
                                       const dimension_order& order = {});

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/codec_list.ipp>
#endif

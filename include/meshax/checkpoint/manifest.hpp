#pragma once

// The file at the top of a checkpoint: the Zarr group, with our manifest among its attributes.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

using text_map = std::map<std::string, std::string>;

struct manifest_array {
  data_type type;
  dims shape;
  dims chunk_shape;
  std::vector<std::vector<index_t>> lengths;   // for each dimension, its blocks' lengths if it was ragged
  std::optional<std::uint32_t> chunks_crc32c;  // of the array's list of checksums; none in version 1
};

struct manifest {
  index_t step = 0;
  text_map metadata;
  std::map<std::string, manifest_array> arrays;
  std::map<std::string, text_map> tables;
  std::uint32_t checksum = 0;  // once it is parsed
};

inline constexpr std::string_view plain_group_text = "{\"zarr_format\":3,\"node_type\":\"group\"}\n";

MESHAX_INLINE std::string manifest_text(const manifest& contents);
MESHAX_INLINE text_map parse_text_map(const json_field& object);
MESHAX_INLINE manifest_array parse_manifest_array(const json_field& entry, index_t version);

/// Nothing for a group that someone else wrote.
MESHAX_INLINE std::optional<manifest> parse_manifest(std::string_view text, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/manifest.ipp>
#endif

#pragma once

// What a checkpoint may hold. A save checks the same limits as a restore, so they may grow but never shrink.

#include <cstddef>
#include <string>
#include <string_view>

#include <meshax/core/error.hpp>
#include <meshax/core/shape.hpp>

namespace meshax::detail {

inline constexpr int checkpoint_format_version = 2;

inline constexpr index_t max_array_bytes = index_t{1} << 46;
inline constexpr index_t max_chunk_bytes = index_t{1} << 40;
inline constexpr index_t max_chunk_files = index_t{1} << 24;
inline constexpr int max_chain_length = 1000;
inline constexpr index_t max_chunks_in_shard = index_t{1} << 22;
inline constexpr std::size_t max_metadata_bytes = std::size_t{64} << 20;
inline constexpr std::size_t max_array_metadata_bytes = max_metadata_bytes + 8 * max_chunk_files;  // with the checksums
inline constexpr std::size_t max_safetensors_header_bytes = 100'000'000;  // as in the format's own library
inline constexpr std::size_t max_safetensors_shards = 99'999;
inline constexpr std::size_t max_missing_values = 16;
inline constexpr std::size_t max_ocdbt_node_bytes = std::size_t{128} << 20;  // Orbax's have up to 100,000,000
inline constexpr std::size_t max_ocdbt_entries = std::size_t{1} << 23;       // in a node
inline constexpr std::size_t max_ocdbt_key_bytes = 65535;
inline constexpr std::size_t max_ocdbt_text_bytes = std::size_t{512} << 20;  // of a node's keys, or of its paths
inline constexpr std::size_t max_list_length = std::size_t{1} << 20;
inline constexpr int max_orbax_item_depth = 4;
inline constexpr int max_json_depth = 64;
inline constexpr std::size_t max_name_bytes = 240;

/// Whether `unit` times the extents is at most `limit`. A zero counts as one, so that strides cannot overflow either.
MESHAX_INLINE bool within_limit(const dims& shape, std::size_t unit, index_t limit);

/// Text from a file or a caller, made safe for a message.
MESHAX_INLINE std::string in_quotes(std::string_view text);

/// A name is a relative path that stays within the folder.
MESHAX_INLINE void check_name_stays_inside(std::string_view name, std::string_view where);

/// Names that we write also suit every reader.
MESHAX_INLINE void check_name_to_save(std::string_view name);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/limits.ipp>
#endif

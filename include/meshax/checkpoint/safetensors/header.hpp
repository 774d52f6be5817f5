#pragma once

// The front of a safetensors file: 8 bytes of length, and JSON that places each tensor in the bytes after it.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include <meshax/checkpoint/key_store.hpp>
#include <meshax/core/element_types.hpp>

namespace meshax::detail {

inline constexpr std::string_view safetensors_metadata_key = "__metadata__";

struct tensor_entry {
  data_type type;
  dims shape;
  std::uint64_t offset = 0;  // from the end of the header
  std::uint64_t bytes = 0;
  std::string refusal{};  // why it cannot be read, which does not concern the other tensors
};

struct safetensors_header {
  std::map<std::string, tensor_entry> tensors;
  std::map<std::string, std::string> metadata;
  std::uint64_t data_start = 0;  // once it is read
  std::uint64_t data_bytes = 0;
};

/// Such as "F32". Empty if the format lacks the type.
MESHAX_INLINE std::string safetensors_type_name(const data_type& type);

/// Throws unless the tensors fill the rest of the file, each byte once.
MESHAX_INLINE safetensors_header read_safetensors_header(const stored_value& from);

/// All that precedes the data, padded to a multiple of 8 bytes.
MESHAX_INLINE std::string safetensors_header_bytes(const safetensors_header& header);

/// From an index file, each tensor's shard.
MESHAX_INLINE std::map<std::string, std::string> parse_safetensors_index(std::string_view text, std::string_view where);

MESHAX_INLINE std::string safetensors_index_text(const std::map<std::string, std::string>& shards,
                                                 std::uint64_t data_bytes);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/safetensors/impl/header.ipp>
#endif

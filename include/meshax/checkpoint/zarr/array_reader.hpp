#pragma once

// Reads a box of a Zarr array into host memory, from the chunks that meet it and no others.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <meshax/checkpoint/zarr/chunk_decoder.hpp>
#include <meshax/checkpoint/zarr/stored_array.hpp>

namespace meshax::detail {

/// Where each inner chunk lies in a `sharding_indexed` file.
class shard_index {
 public:
  MESHAX_INLINE shard_index(const stored_bytes& shard, const shard_layout& layout, const dims& file_shape);

  /// Nothing for a chunk that is absent.
  MESHAX_INLINE std::optional<stored_bytes> find(const dims& position) const;

 private:
  stored_bytes shard_;
  dimension_order order_;
  dims grid_;
  std::vector<std::byte> entries_;
  std::uint64_t data_start_ = 0;
  std::uint64_t data_stop_ = 0;
};

/// Throws unless the chunk that has just been decoded is the one that the array lists at that position.
MESHAX_INLINE void check_place(const zarr_array& array, const dims& position, const chunk_decoder& decoded,
                               std::string_view where);

class array_reader {
 public:
  /// With a sink, the boxes to read need no memory. `array` must outlive the reader.
  explicit array_reader(const stored_array& array, piece_sink pieces = {})
      : array_(array), decoder_(array), placer_(array, pieces) {}

  void read(const host_box& to) { read(to, to.part); }

  /// Reads only from the files that meet `region`.
  MESHAX_INLINE void read(const host_box& to, const box& region);

  /// Reads from the bytes that hold `chunk`: a file, or a chunk within `level` shards.
  MESHAX_INLINE void read_chunk(const stored_bytes& from, const box& chunk, const host_box& to, std::size_t level = 0);

 private:
  /// Believes that a chunk is absent only once its folder has been read again.
  MESHAX_INLINE std::optional<stored_value> find(const std::string& key);

  MESHAX_INLINE void fill(std::string_view where, const box& chunk, const host_box& to);

  const stored_array& array_;
  chunk_decoder decoder_;
  slab_placer placer_;
  std::optional<std::string> reread_;  // the latest such folder
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/array_reader.ipp>
#endif

#pragma once

// Reads a range of an array's rows in order, a few at a time. It decodes no chunk twice, and holds none whole unless
// its layout leaves no choice.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include <meshax/checkpoint/zarr/array_reader.hpp>
#include <meshax/core/layout.hpp>

namespace meshax::detail {

class row_stream {
 public:
  /// `array` must outlive it.
  MESHAX_INLINE row_stream(const stored_array& array, interval rows);
  row_stream(const row_stream&) = delete;
  row_stream& operator=(const row_stream&) = delete;

  /// The next rows. Their chunk may turn out to be damaged later, but at the latest with the last row.
  MESHAX_INLINE void read(index_t count, std::byte* to);

  /// Verifies the chunk that it is in. No read may follow.
  MESHAX_INLINE void finish();

 private:
  MESHAX_INLINE box box_of(interval rows) const;

  /// Starts the next row's chunk, or else reads a band of at least `wanted` rows.
  MESHAX_INLINE void open(index_t wanted);

  /// Decodes up to row `stop`, and places what lies in `to`.
  MESHAX_INLINE void decode(index_t stop, const host_box& to);

  const stored_array& array_;
  interval left_;
  interval open_{};  // the rows that the chunk has yet to give, or those of the band
  array_reader bands_;
  host_scratch band_;
  chunk_decoder decoder_;
  slab_placer placer_;
  std::optional<stored_value> chunk_;
  std::function<void(std::uint64_t, std::span<std::byte>)> read_chunk_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/row_stream.ipp>
#endif

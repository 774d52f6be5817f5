#pragma once

// One device's part in saving one array.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <meshax/array/host_copy.hpp>
#include <meshax/checkpoint/save_options.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>
#include <meshax/checkpoint/zarr/chunk_encoder.hpp>

namespace meshax::detail {

/// What every process derives alike for one array.
struct array_plan {
  std::string name;
  slice_plan slices;
  zarr_array stored;

  /// A device writes the chunks whose first element lies in its slice. That is the slice itself unless chunks cross
  /// its borders.
  MESHAX_INLINE std::optional<box> written_by(int device) const;

  /// What `writer` writes of the slice of `holder`, and lacks in its own block.
  MESHAX_INLINE std::optional<box> handed_over(int holder, int writer) const;

  /// One device that writes every chunk writes the zarr.json too. Otherwise that waits for the others' checksums.
  bool described_by(int device) const { return written_by(device) == whole(stored.shape); }

  /// Enters the checksums of a device's chunks, and drops them from the front of `reported`.
  MESHAX_INLINE void take_checksums(int device, std::span<const std::uint32_t>& reported, chunk_checksums& all) const;

  MESHAX_INLINE void describe(const std::string& root, const chunk_checksums& all, int zstd_level,
                              sync_queue& unsynced) const;
};

/// What one thread reuses from array to array.
struct write_tools {
  write_tools(const save_options& given, std::size_t most_open)
      : options(given), encoder(given.zstd_level), unsynced(most_open) {}

  const save_options& options;
  chunk_encoder encoder;
  sync_queue unsynced;
  host_scratch buffer;
  std::vector<std::uint32_t> checksums;  // of the chunks, in the order of writing
};

/// For a block that does not lie in one piece: gives some of its rows as a dense one. Call it on the device's thread.
using row_reader = std::function<block_state(interval)>;

class array_writer {
 public:
  /// It takes the elements from `rows` if that is set, and otherwise from `block`.
  MESHAX_INLINE array_writer(const array_plan& plan, device_context& device, block_state block, row_reader rows);

  const array_plan& plan() const { return *plan_; }

  /// Adds the transfers that fetch_borders needs for this array.
  MESHAX_INLINE void offer_borders(const device_group& everyone, std::vector<transfer>& transfers);

  /// Once those have been joined.
  MESHAX_INLINE void keep_borders();

  /// Copies this device's share to the host. Afterwards, any thread may call write, and the array may change.
  MESHAX_INLINE void snapshot(std::size_t step_bytes);

  /// Everything is durable once `tools.unsynced` is drained.
  MESHAX_INLINE void write(const std::string& root, write_tools& tools);

  /// The bytes of `slab`: where they already lie, if they do so in one run, or else gathered in `buffer`.
  MESHAX_INLINE const std::byte* bytes_of(const box& slab, host_scratch& buffer) const;

 private:
  std::size_t element_bytes() const { return plan_->stored.type.bytes; }

  MESHAX_INLINE host_box keep(const box& part);

  /// A block that holds `part` of the array, and where.
  MESHAX_INLINE std::pair<block_state, box> locate(const box& part) const;

  MESHAX_INLINE void download(const box& part, const host_box& to) const;

  MESHAX_INLINE file write_chunk(std::string path, const box& chunk, write_tools& tools) const;

  const array_plan* plan_;
  device_context* device_;
  block_state block_;
  row_reader rows_;
  box held_;
  std::optional<box> written_;
  bool on_device_ = true;
  std::vector<block_state> outgoing_;
  std::vector<std::pair<box, block_state>> incoming_;
  std::vector<host_box> copies_;
  std::vector<host_bytes> storage_;
};

/// Zarr's grid is regular, so a chunk can reach into other devices' blocks if they are ragged, or if no chunk of the
/// right size divides them. This fetches those ends, for many arrays at a time. Collective.
MESHAX_INLINE void fetch_borders(device_context& device, const device_group& everyone, std::span<array_writer> writers);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/array_writer.ipp>
#endif

#pragma once

#include <tuple>

#include <meshax/checkpoint/replica_slices.hpp>

namespace meshax::detail {

slice_plan::slice_plan(const placement& where, std::size_t element_bytes, const replica_options& options,
                       int first_replica)
    : where_(where), element_bytes_(element_bytes), block_(where.shape()) {
  require(options.max_writers >= 1, "replica_options::max_writers is ", options.max_writers, "; it must be positive");
  require(first_replica >= 0, "the first replica is ", first_replica, "; it cannot be negative");
  byte_size(where.shape(), element_bytes);
  for (int d = 0; d < block_.rank; ++d) block_[d] = greater(1, ceil_div(block_[d], where.cut().blocks(d)));
  slice_ = block_;
  if (options.mode == replica_mode::single) return;
  first_ = first_replica % replicas();
  std::size_t writers = lesser(replicas(), options.max_writers);
  if (options.min_slice_bytes != 0) writers = std::min(writers, bytes_of(block_) / options.min_slice_bytes);
  search(0, block_, static_cast<index_t>(writers));
}

std::optional<box> slice_plan::slice_of(int device) const {
  index_t position = (where_.cut().replica_id(device) - first_ + replicas()) % replicas();
  const box block = where_.box_of(device);
  box part = block;
  for (int d = block_.rank - 1; d >= 0; --d) {
    const index_t cuts = ceil_div(block_[d], slice_[d]);
    part.shape[d] = where_.cut().ragged[d] ? ceil_div(block.shape[d], cuts) : slice_[d];
    part.start[d] += position % cuts * part.shape[d];
    position /= cuts;
  }
  part = intersect(part, block);
  return position == 0 && !part.empty() ? std::optional(part) : std::nullopt;
}

dims slice_plan::chunk_shape(std::size_t target_bytes) const {
  const dims chunk = cut_slice(target_bytes, true);
  return bytes_of(chunk) <= target_bytes ? chunk : cut_slice(target_bytes, false);
}

bool slice_plan::crosses_blocks(const dims& chunk) const {
  for (int d = 0; d < chunk.rank; ++d) {
    if (where_.cut().ragged[d] || (block_[d] < where_.shape()[d] && block_[d] % chunk[d] != 0)) return true;
  }
  return false;
}

dims slice_plan::cut_slice(std::size_t target_bytes, bool within_slices) const {
  dims chunk = slice_;
  for (const bool ragged : {true, false}) {
    for (int d = 0; d < chunk.rank; ++d) {
      if (where_.cut().ragged[d] != ragged || bytes_of(chunk) <= target_bytes) continue;
      const index_t longest = greater(1, static_cast<index_t>(target_bytes / bytes_of(chunk.with(d, 1))));
      const index_t fewest = ceil_div(chunk[d], longest);
      const index_t most = 8 * fewest;
      const bool must_divide = within_slices && !ragged && chunk[d] < where_.shape()[d];
      index_t cuts = fewest;
      while (must_divide && cuts <= most && chunk[d] % cuts != 0) ++cuts;
      if (cuts <= most) chunk[d] = ceil_div(chunk[d], cuts);
    }
  }
  return chunk;
}

void slice_plan::search(int d, const dims& candidate, index_t writers) {
  const auto gains = [&](index_t size) { return size < slice_.product() - slice_.product() / 1024; };
  if (gains(candidate.product())) slice_ = candidate;
  if (d == block_.rank) return;
  // Slices of a sharded dimension must tile its blocks, or they would not lie on one grid of chunks.
  const bool must_divide = !where_.cut().ragged[d] && block_[d] < where_.shape()[d];
  for (index_t cuts = lesser(writers, block_[d]); cuts >= 1; --cuts) {
    if (!gains(ceil_div(candidate.product(), writers))) return;
    const index_t length = ceil_div(block_[d], cuts);
    cuts = ceil_div(block_[d], length);
    if (!must_divide || block_[d] % length == 0) search(d + 1, candidate.with(d, length), writers / cuts);
  }
}

}  // namespace meshax::detail

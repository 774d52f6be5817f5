#pragma once

#include <array>
#include <span>
#include <vector>

#include <meshax/core/layout.hpp>

namespace meshax::detail {

/// The box that each device holds of one array.
class placement {
 public:
  /// `lengths` has the block lengths of each ragged dimension in turn. Without them, those are cut like the others.
  MESHAX_INLINE placement(const sharding& cut, const dims& shape, std::span<const std::vector<index_t>> lengths = {});

  /// The placement that blocks of these shapes, one for each device, form. `what` names the array in errors.
  template <class ShapeOf>
  static placement of_blocks(const sharding& cut, const ShapeOf& shape_of, std::string_view what) {
    dims shape{cut.rank};
    std::vector<std::vector<index_t>> ragged_lengths;
    for (int d = 0; d < cut.rank; ++d) {
      if (cut.ragged[d]) ragged_lengths.emplace_back();
      for (int b = 0; b < cut.blocks(d); ++b) {
        const index_t length = shape_of(cut.mesh.peer(0, cut.over[d], b))[d];
        shape[d] += length;
        if (cut.ragged[d]) ragged_lengths.back().push_back(length);
      }
    }
    placement result(cut, shape, ragged_lengths);
    for (int device = 0; device < cut.mesh.devices(); ++device) result.check_block(device, shape_of(device), what);
    return result;
  }

  const sharding& cut() const { return cut_; }
  const dims& shape() const { return shape_; }

  interval span_of(int d, int block) const {
    if (starts_[d].empty()) return block_interval(shape_[d], cut_.blocks(d), block);
    return {starts_[d][block], starts_[d][block + 1]};
  }

  MESHAX_INLINE box box_of(int device) const;
  MESHAX_INLINE void check_block(int device, const dims& actual, std::string_view what) const;

 private:
  MESHAX_INLINE void set_lengths(int d, const std::vector<index_t>& lengths);

  sharding cut_;
  dims shape_;
  std::array<std::vector<index_t>, max_rank> starts_;  // empty for a dimension in regular blocks
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/placement.ipp>
#endif

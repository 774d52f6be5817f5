#pragma once

// Which device writes which part of an array. Everything here is arithmetic on plain values.

#include <array>
#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include <meshax/array/sharded_array.hpp>

namespace meshax {

enum class replica_mode {
  parallel,  ///< The replicas of a block each write a part of it.
  single,    ///< Replica 0 writes the whole block.
};

struct replica_options {
  replica_mode mode = replica_mode::parallel;

  /// A block gets at most one writer for each this many bytes.
  std::size_t min_slice_bytes = std::size_t{1} << 20;

  /// The most replicas that share one block.
  int max_writers = std::numeric_limits<int>::max();
};

/// One device's share of a save.
template <std::size_t Rank>
struct replica_slice {
  int replica_id = 0;
  bool writes = false;
  std::array<interval, Rank> slice{};  ///< Global indices within the device's block. Empty unless it writes.

  friend bool operator==(const replica_slice&, const replica_slice&) = default;
};

namespace detail {

/// Cuts every block of an array into a grid of slices, one for each replica that writes.
class slice_plan {
 public:
  /// The replica `first_replica` takes a block's first slice, and those after it the others.
  MESHAX_INLINE slice_plan(const placement& where, std::size_t element_bytes, const replica_options& options,
                           int first_replica = 0);

  const placement& where() const { return where_; }
  int replicas() const { return where_.cut().mesh.size(where_.cut().replicated); }

  /// The device that takes the first slice of the first block, even if that is empty.
  int first_writer() const { return where_.cut().replica(0, first_); }

  MESHAX_INLINE std::optional<box> slice_of(int device) const;

  /// The shape of a regular grid's chunks, of at most `target_bytes` or one element. If it can, a chunk lies within one
  /// slice, except along ragged dimensions. Those are cut first, so that little lies across a border.
  MESHAX_INLINE dims chunk_shape(std::size_t target_bytes) const;

  /// Whether a chunk of this shape may hold parts of two blocks.
  MESHAX_INLINE bool crosses_blocks(const dims& chunk) const;

 private:
  std::size_t bytes_of(const dims& shape) const { return byte_size(shape, element_bytes_); }

  /// With `within_slices`, a dimension that has no divisor near the length that it needs stays whole.
  MESHAX_INLINE dims cut_slice(std::size_t target_bytes, bool within_slices) const;

  /// Finds the smallest slice that `writers` can reach by cutting dimensions `d` and later. Outer dimensions keep
  /// slices contiguous, so they are tried first and stay unless another cut gains more than a thousandth.
  MESHAX_INLINE void search(int d, const dims& candidate, index_t writers);

  placement where_;
  std::size_t element_bytes_;
  dims block_;  // a full block; along a ragged dimension, the mean
  dims slice_;
  int first_ = 0;
};

template <std::size_t Rank>
std::vector<replica_slice<Rank>> list_slices(const slice_plan& plan) {
  const sharding& cut = plan.where().cut();
  std::vector<replica_slice<Rank>> slices(cut.mesh.devices());
  for (int device = 0; device < cut.mesh.devices(); ++device) {
    const std::optional<box> part = plan.slice_of(device);
    slices[device] = {cut.replica_id(device), part.has_value()};
    if (!part) continue;
    for (int d = 0; d < cut.rank; ++d) slices[device].slice[d] = {part->start[d], part->start[d] + part->shape[d]};
  }
  return slices;
}

}  // namespace detail

/// Each device's share of an array of T with these extents. The slices cover every element once, and every process gets
/// the same answer without communication. A save moves `first_replica` from array to array, to spread small ones.
template <element T, partition_spec Spec, device_mesh Mesh>
std::vector<replica_slice<Spec::rank>> replica_slices(const Mesh& on, const detail::extent_list<Spec::rank>& extents,
                                                      const replica_options& options = {}, int first_replica = 0) {
  const detail::dims shape = extents.shape;
  const detail::placement where(detail::sharding_on<Spec>(on), shape);
  return detail::list_slices<Spec::rank>({where, sizeof(T), options, first_replica});
}

/// The same for an existing array. Collective where `array.extent` is.
template <mesh_array Array>
std::vector<replica_slice<Array::rank>> replica_slices(const Array& array, const replica_options& options = {},
                                                       int first_replica = 0) {
  return detail::list_slices<Array::rank>(
      {detail::access::state(array).placed(), sizeof(typename Array::value_type), options, first_replica});
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/replica_slices.ipp>
#endif

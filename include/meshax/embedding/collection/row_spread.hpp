#pragma once

#include <cstdint>

#include <meshax/core/arithmetic.hpp>

namespace meshax::detail {

/// The ids of a declared table must fit 32 bits.
inline constexpr index_t most_declared_rows = (index_t{1} << 32) - 1;

/// Where a declared table's rows live. Each run of `shards` ids gives one row to every position, in an order that a
/// hash of the run's number rotates. So a row is found without a search, and no pattern of ids crowds one device.
struct row_spread {
  static constexpr std::uint32_t most_shards = 1 << 16;

  std::uint32_t shards;

  MESHAX_HOST_DEVICE index_t local_rows(index_t rows) const { return ceil_div(rows, shards); }
  MESHAX_HOST_DEVICE std::uint32_t local(std::uint32_t id) const { return id / shards; }
  MESHAX_HOST_DEVICE std::uint32_t owner(std::uint32_t id) const { return owner_in(local(id), id); }

  /// For a caller that has `local(id)` already.
  MESHAX_HOST_DEVICE std::uint32_t owner_in(std::uint32_t run, std::uint32_t id) const {
    const std::uint32_t turned = id - run * shards + turn(run);
    return turned < shards ? turned : turned - shards;
  }

  /// The id of a position's row. That of its last row may be past the declared ones.
  MESHAX_HOST_DEVICE index_t id_at(std::uint32_t row, std::uint32_t position) const {
    return index_t{row} * shards + (position + shards - turn(row)) % shards;
  }

 private:
  MESHAX_HOST_DEVICE std::uint32_t turn(std::uint32_t run) const { return (run * 0x9e3779b1U >> 16) * shards >> 16; }
};

}  // namespace meshax::detail

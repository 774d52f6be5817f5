#pragma once

#include <bit>
#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

inline constexpr index_t most_declared_rows = most_ids;

/// Where a declared table's rows live. Each run of `shards` ids gives one row to every position, in an order that a
/// hash of the run's number rotates. So a row is found without a search, and no pattern of ids crowds one device.
struct row_spread {
  static constexpr std::uint32_t most_shards = 1 << 15;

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
    return index_t{row} * shards + (position < turn(row) ? position + shards : position) - turn(row);
  }

 private:
  MESHAX_HOST_DEVICE std::uint32_t turn(std::uint32_t run) const { return (run * 0x9e3779b1U >> 16) * shards >> 16; }
};

/// A CPU keeps a declared id as a *code*: its local row, with its owner in the low bits. That is never no_id.
class row_codes {
 public:
  explicit row_codes(row_spread spread)
      : spread_(spread),
        bits_(static_cast<int>(std::bit_width(spread.shards - 1))),
        reciprocal_(static_cast<std::uint32_t>(ceil_div(index_t{1} << (31 + bits_), spread.shards))) {}

  /// It divides by a multiplication, which vectorises and is exact for 31 bits.
  id_index of(std::uint32_t id) const {
    const auto run = static_cast<std::uint32_t>(std::uint64_t{id} * reciprocal_ >> (31 + bits_));
    return run << bits_ | spread_.owner_in(run, id);
  }

  std::uint32_t local(id_index code) const { return code >> bits_; }
  std::uint32_t owner(id_index code) const { return code & ((1U << bits_) - 1); }
  index_t id(id_index code) const { return spread_.id_at(local(code), owner(code)); }

 private:
  row_spread spread_;
  int bits_;
  std::uint32_t reciprocal_;
};

}  // namespace meshax::detail

#pragma once

// Bruck's schedule for an exchange of records, in ceil(log2 N) rounds. In round k a member sends to the one 2^k places
// ahead of it and receives from the one as far behind, so it never meets the others.

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include <meshax/core/function_ref.hpp>
#include <meshax/core/strided_copy.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// Copies within the memory that the records are in.
using local_copy = function_ref<void(const strided_copy&)>;

/// One member's part, a round at a time, in host or device memory. It borrows all that it is given.
class record_rounds {
 public:
  /// Among so few, each peer has a round of its own, and no record is passed on.
  static constexpr int most_direct = 3;

  /// `mine` and `all` are as in transport::exchange_on_host, and `scratch` has room for scratch_bytes. The records of a
  /// gather may differ in size: member i's is then the bytes `starts[i]` to `starts[i + 1]` of `all`. With more
  /// than `most_direct` members, `mine` may lie in `all`.
  record_rounds(const device_group& group, std::span<const std::byte> mine, std::span<std::byte> all,
                std::byte* scratch, std::span<const index_t> starts = {})
      : group_(group),
        mine_(mine.data()),
        all_(all.data()),
        scratch_(scratch),
        starts_(starts),
        bytes_(std::ssize(all) / group.size()),
        one_each_(starts.empty() && mine.size() == all.size()) {}

  static MESHAX_INLINE std::size_t scratch_bytes(int members, std::size_t mine_bytes, std::size_t all_bytes);

  /// Once the round before is over: the next one's send and receive, or nothing when `all` is complete.
  MESHAX_INLINE std::optional<std::array<transfer, 2>> next(local_copy copy);

 private:
  /// What a round sends and receives.
  struct parcels {
    const std::byte* outgoing;
    index_t sent;
    std::byte* incoming;
    index_t received;
  };

  // Each does the copies that are due. When `reach` has passed the group's size, those are the last ones.
  MESHAX_INLINE parcels step_directly(int reach, local_copy copy) const;
  MESHAX_INLINE parcels step_gather(int reach, local_copy copy) const;
  MESHAX_INLINE parcels step_one_each(int reach, local_copy copy) const;

  int ahead(int places) const { return group_.me + places - (group_.me + places < group_.size() ? 0 : group_.size()); }
  int behind(int places) const { return ahead(group_.size() - places); }
  index_t start(int member) const { return starts_.empty() ? member * bytes_ : starts_[member]; }

  /// The bytes of the `count` records that end with member `last`'s, going round.
  MESHAX_INLINE index_t run_bytes(int last, int count) const;

  const device_group& group_;
  const std::byte* mine_;
  std::byte* all_;
  std::byte* scratch_;
  std::span<const index_t> starts_;
  index_t bytes_;
  bool one_each_;
  int reach_ = 1;
};

/// Makes one round's transfers, a send and then a receive, and orders whatever follows after them.
using round_trip = function_ref<void(std::span<const transfer>)>;

/// Does what transport::exchange_on_host promises. Up to three members need no allocation.
MESHAX_INLINE void exchange_in_rounds(const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all, round_trip swap);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/record_rounds.ipp>
#endif

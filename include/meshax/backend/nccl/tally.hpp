#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include <meshax/runtime/lookout.hpp>

namespace meshax::detail {

/// How far a device has come with its `mates`, the devices of its node, when it has waited long or has left. It lies
/// on the node's board.
struct tally {
  tally() = default;
  MESHAX_INLINE tally(std::span<const int> mates, const std::map<int, message_counts>& started);
  MESHAX_INLINE tally(std::span<const int> mates, const standing& stuck);

  /// Its stamps with that device, if it has room for them.
  MESHAX_INLINE std::optional<message_counts> with(int device, std::span<const int> mates) const;

  /// Of all but the checksum. The two differ while a tally is being written.
  MESHAX_INLINE std::uint64_t summed() const;

  std::uint64_t checksum = 0;
  std::uint32_t has_left = 0;
  int awaited_peer = -1;
  std::uint64_t awaited_sequence = 0;
  std::uint64_t call = 0;
  std::uint64_t graph_launches = 0;
  std::array<message_counts, 128> counts{};  // more than a node has GPUs
  char text[256] = {};
};

/// The complaint, if the device waits for a mate that waits for another, and so on back to it.
MESHAX_INLINE std::optional<std::string> find_circle(int self, const standing& mine, std::span<const int> mates,
                                                     function_ref<std::optional<tally>(int)> tally_of);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/tally.ipp>
#endif

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <meshax/backend/nccl/stamp.hpp>
#include <meshax/backend/nccl/tally.hpp>

namespace meshax::detail {

/// Where the ranks of one node leave word of a failure, a long wait or their end. NCCL carries nothing behind a
/// transfer that hangs, and within a node it does not report that a peer has aborted or died.
///
/// It is a file in memory, with no name to clean up. Ranks that cannot see each other's processes do without.
class node_board {
 public:
  /// In place of a device: for a failure that concerns every rank that waits.
  static constexpr int anyone = -1;

  struct address {
    std::uint64_t key = 0;
    int process = 0;
    int file = -1;
  };

  MESHAX_INLINE node_board();
  node_board(const node_board&) = delete;
  node_board& operator=(const node_board&) = delete;
  MESHAX_INLINE ~node_board();

  const address& own() const { return own_; }

  /// Uses that board from now on, if it can be opened. The others take `device` for gone once this object is.
  MESHAX_INLINE void share(const address& other, int device);

  /// The first notice for each device stays.
  MESHAX_INLINE void write(int device, std::string_view notice) const;

  /// Why that device, which is not the caller's, has failed or died. Nothing if it has not, or does not share this
  /// board.
  MESHAX_INLINE std::optional<stamp> read(int device) const;

  /// Replaces the device's. One that `has_left` also says that its process may end.
  MESHAX_INLINE void put_tally(int device, const tally& latest) const;
  MESHAX_INLINE std::optional<tally> tally_of(int device) const;

 private:
  static constexpr std::uint64_t present = 6;  // the digest of a word that counts once the device's lock is gone

  MESHAX_INLINE std::optional<stamp> load(int device) const;
  MESHAX_INLINE void store(int device, const stamp& word) const;

  address own_;
  int shared_ = -1;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/node_board.ipp>
#endif

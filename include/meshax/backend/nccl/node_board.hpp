#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// Where the ranks of one node leave word of a failure. NCCL carries nothing behind a transfer that hangs, and within a
/// node it does not report that a peer has aborted.
///
/// It is a file in memory, with no name to clean up. Ranks that cannot see each other's processes each keep their own.
class node_board {
 public:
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

  /// Uses that board from now on, if it can be opened.
  MESHAX_INLINE void share(const address& other);

  /// The first notice stays.
  MESHAX_INLINE void write(std::string_view notice) const;
  MESHAX_INLINE std::optional<std::string> read() const;

 private:
  int file() const { return shared_ >= 0 ? shared_ : own_.file; }

  address own_;
  int shared_ = -1;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/node_board.ipp>
#endif

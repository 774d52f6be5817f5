#pragma once

// NCCL has no tags, and hangs or truncates when two ends differ. So between processes a stamp goes ahead of a post's
// data, in the same NCCL group. All stamps have one size, so they meet whatever the two devices are doing.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// What one post does between this device and one other.
struct contact {
  bool tells = false;  // a stamp goes out
  bool hears = false;  // a stamp comes in
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t sends = 0;  // a fingerprint of their sizes, in order
  std::uint64_t receives = 0;

  /// Equal at both ends if they agree. It is odd, unlike that of an empty stamp or a notice.
  MESHAX_INLINE std::uint64_t digest(std::uint64_t call, int self, int peer) const;
};

/// By peer.
using contacts = std::map<int, contact>;

/// A stamp goes with every transfer, even of nothing. One also goes against a long one, whose sender would otherwise
/// wait without a word from the receiver.
MESHAX_INLINE contacts contacts_of(std::span<const transfer> transfers);

/// It lies in pinned memory, where NCCL's kernel and the host use it at the same time.
struct stamp {
  static constexpr std::uint64_t stopped = 2;  // the digest of a notice, whose text is a whole sentence

  std::uint64_t digest = 0;  // A stream waits on its first four bytes.
  std::uint64_t checksum = 0;
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  char text[480] = {};

  /// `words` is cut to fit.
  static MESHAX_INLINE stamp of(std::uint64_t digest, std::string_view words, const contact& with = {});

  MESHAX_INLINE std::uint64_t load_digest() const;
  MESHAX_INLINE void store_digest(std::uint64_t value);

  /// Nothing if only a part has arrived.
  MESHAX_INLINE std::optional<stamp> load() const;
  MESHAX_INLINE void store(const stamp& value);

 private:
  MESHAX_INLINE std::uint64_t summed() const;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/stamp.ipp>
#endif

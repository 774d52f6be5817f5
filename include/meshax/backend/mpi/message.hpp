#pragma once

// A transfer on the wire. It starts with an envelope, which says what the sender is doing and has room for a few
// thousand bytes. Every envelope fits the buffer of every receive, so a mismatch overruns nothing. More bytes than that
// follow as a body, whose receive is posted once the envelope has been found right.

#include <mpi.h>

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/environment.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/transport.hpp>

namespace meshax::detail {

/// The latest calls that two devices have described to each other. A call is put in words only when it is news, yet a
/// receiver can name any that it gets without asking the sender, which may have gone.
class described_calls {
 public:
  /// For the sender, which describes the call if so.
  MESHAX_INLINE bool is_news(std::uint64_t call);

  MESHAX_INLINE void hear(std::uint64_t call, std::string text);
  MESHAX_INLINE std::string text_of(std::uint64_t call) const;

 private:
  static constexpr std::size_t kept = 32;

  std::array<std::uint64_t, kept> told_{};
  std::vector<std::pair<std::uint64_t, std::string>> heard_;
  std::size_t next_told_ = 0;
  std::size_t next_heard_ = 0;
};

struct mpi_message {
  /// With the header, it stays below what MPI libraries send without a handshake.
  static constexpr std::size_t most_enclosed = 4000;
  static constexpr std::size_t longest_text = 255;

  struct header {
    std::uint64_t call;
    std::uint64_t lengths;  // the transfer's, and in the low byte that of a text after the enclosed bytes
  };

  static constexpr int envelope_room = sizeof(header) + most_enclosed + longest_text;

  bool has_body() const { return what.bytes > most_enclosed; }
  bool finished() const { return envelope_done && body_done; }

  /// A send that only has to hear that it was received, which no join waits for.
  bool lingers() const { return confirmed && body_done && !envelope_done; }

  std::byte* envelope() { return storage + allocation_alignment - sizeof(header); }
  std::byte* enclosed() { return storage + allocation_alignment; }

  /// Where MPI finds or leaves the transfer's bytes.
  std::byte* wire() { return !has_body() ? enclosed() : staging.data() != nullptr ? staging.data() : what.data; }

  /// Fills the envelope of a send, and returns its length.
  MESHAX_INLINE int seal(described_calls& calls);

  /// Reads the envelope of a receive. Returns the complaint if its sender is doing something else.
  MESHAX_INLINE std::optional<std::string> open(described_calls& calls, int self);

  MESHAX_INLINE std::string waiting() const;

  transfer what;
  operation op;
  std::uint64_t call = 0;  // the fingerprint of `op`
  ticket posted = 0;
  std::uint64_t sequence = 0;  // among the messages in this direction with this peer
  buffer staging{nullptr};     // stands in for `what.data` in a body, unless it is empty
  bool confirmed = false;      // a send whose envelope is done only once it has been received
  bool envelope_done = false;
  bool body_done = false;
  bool timed = false;
  std::int64_t finished_at = 0;  // if timed
  alignas(allocation_alignment) std::byte storage[allocation_alignment + most_enclosed + longest_text];
};

/// MPI counts are ints, so a longer run of bytes travels as one element of a type made for it.
class mpi_bytes {
 public:
  explicit MESHAX_INLINE mpi_bytes(std::size_t bytes);
  mpi_bytes(const mpi_bytes&) = delete;
  mpi_bytes& operator=(const mpi_bytes&) = delete;
  ~mpi_bytes() {
    if (type_ != MPI_BYTE) MPI_Type_free(&type_);
  }

  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  int count_;
  MPI_Datatype type_ = MPI_BYTE;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/message.ipp>
#endif

#pragma once

// A transfer on the wire. It starts with an envelope, which says what the sender is doing and has room for a few
// thousand bytes. Every envelope fits the buffer of every receive, so a mismatch overruns nothing. More bytes than that
// follow as a body, whose receive is posted once the envelope has been found right.

#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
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
  /// Whether the peer has been told of the call.
  bool knows(std::uint64_t call) const { return std::ranges::find(told_, call) != told_.end(); }

  /// For the sender, which describes the call if so.
  bool is_news(std::uint64_t call) {
    if (knows(call)) return false;
    told_[next_told_++ % kept] = call;
    return true;
  }

  MESHAX_INLINE void hear(std::uint64_t call, std::string text);
  MESHAX_INLINE std::string text_of(std::uint64_t call) const;

 private:
  static constexpr std::size_t kept = 32;

  std::array<std::uint64_t, kept> told_{};
  std::vector<std::pair<std::uint64_t, std::string>> heard_;
  std::size_t next_told_ = 0;
  std::size_t next_heard_ = 0;
};

/// The fingerprints of the latest operations. A loop makes the same few, and hashing them would delay every send.
class recent_fingerprints {
 public:
  std::uint64_t of(const operation& op) {
    for (const entry& known : entries_) {
      const operation& was = known.op;
      if (was.arguments == op.arguments && is_same(was.name, op.name) && is_same(was.type, op.type) &&
          is_same(was.shape, op.shape))
        return known.call;
    }
    return (entries_[next_++ % entries_.size()] = {op, op.fingerprint()}).call;
  }

 private:
  struct entry {
    operation op{};
    std::uint64_t call = op.fingerprint();
  };

  static bool is_same(std::string_view a, std::string_view b) { return a.data() == b.data() && a.size() == b.size(); }
  static bool is_same(const std::optional<dims>& a, const std::optional<dims>& b) {
    if (!a || !b) return !a && !b;
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; ++d) same = (*a)[d] == (*b)[d];
    return same;
  }

  std::array<entry, 4> entries_{};
  std::size_t next_ = 0;
};

struct mpi_message {
  /// With the header, it stays below what MPI libraries send without a handshake.
  static constexpr std::size_t most_enclosed = 4000;

  /// Up to here, a full envelope and a body that needs no handshake either are faster than a body that does.
  static constexpr std::size_t most_copied = 2 * most_enclosed;

  static constexpr std::size_t longest_text = 255;

  static std::size_t enclosed_of(std::size_t bytes) { return bytes > most_copied ? 0 : std::min(bytes, most_enclosed); }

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

  /// Where MPI finds or leaves the body. A send's envelope may have a text in the place that a receive's body takes.
  std::byte* body() {
    if (what.bytes <= most_copied) return enclosed() + most_enclosed + (what.sends ? longest_text : 0);
    return staging.data() != nullptr ? staging.data() : what.data;
  }

  /// Fills the envelope for a send, with room for a text, and returns its length.
  int enclose(std::uint64_t sent_call, const transfer& sent, std::size_t text_bytes = 0) {
    const header head{sent_call, sent.bytes << 8 | text_bytes};
    std::memcpy(envelope(), &head, sizeof(head));
    const std::size_t inside = enclosed_of(sent.bytes);
    if (inside != 0) std::memcpy(enclosed(), sent.data, inside);
    return static_cast<int>(sizeof(head) + inside + text_bytes);
  }

  /// Copies a send's bytes, unless they go from where they lie, and fills its envelope, whose length it returns.
  MESHAX_INLINE int seal(described_calls& calls, const operation& described);

  /// The header of a receive's envelope, whose length it takes on if it may.
  header read_header() {
    header head{};
    std::memcpy(&head, envelope(), sizeof(head));
    if (what.at_most) what.bytes = std::min<std::size_t>(what.bytes, head.lengths >> 8);
    return head;
  }

  /// Whether the envelope of a receive is as expected, with nothing else to read.
  bool is_plain() {
    const header head = read_header();
    return head.call == call && head.lengths == what.bytes << 8;
  }

  /// Reads the envelope of a receive. Returns the complaint if its sender is doing something else.
  MESHAX_INLINE std::optional<std::string> open(described_calls& calls, int self);

  /// Hands a finished receive's bytes over.
  void land() {
    const std::byte* bytes = what.bytes <= most_copied ? enclosed() : body();
    if (what.land) return what.land(what.cookie, bytes);
    if (what.bytes != 0 && bytes != what.data) std::memcpy(what.data, bytes, what.bytes);
  }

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
  alignas(allocation_alignment) std::byte storage[allocation_alignment + most_copied + longest_text];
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

  int status() const { return status_; }
  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  int status_ = MPI_SUCCESS;
  int count_;
  MPI_Datatype type_ = MPI_BYTE;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/message.ipp>
#endif

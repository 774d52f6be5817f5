#pragma once

#include <mpi.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/backend/cpu/cpu_backend.hpp>
#include <meshax/backend/mpi/private_comm.hpp>
#include <meshax/runtime/buffer.hpp>

namespace meshax::detail {

struct mpi_message {
  transfer what;
  operation op;
  ticket posted = 0;
  buffer staging;              // stands in for `what.data` unless it is empty
  std::uint64_t sequence = 0;  // among the messages in this direction with this peer
  bool finished = false;
  bool timed = false;
  std::int64_t finished_at = 0;  // if timed

  std::byte* wire() const { return staging.data() != nullptr ? staging.data() : what.data; }

  MESHAX_INLINE std::string waiting() const;
};

/// Why a link ended: in this device's words, and in those of the device where the trouble began.
struct link_fault {
  std::string text;
  std::string origin;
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

/// One process's messages in flight, and what it has heard of failed peers. One thread at a time may use it.
class mailbox {
 public:
  mailbox(std::shared_ptr<private_comm> comm, int tag) : comm_(std::move(comm)), tag_(tag), counts_(comm_->size()) {
    listen();
  }
  mailbox(const mailbox&) = delete;
  mailbox& operator=(const mailbox&) = delete;

  MESHAX_INLINE ~mailbox();
  MESHAX_INLINE void start(mpi_message message);

  /// Lets MPI move data, and notes what has finished or gone wrong.
  MESHAX_INLINE void advance();

  bool in_flight() const { return !fault_ && !std::ranges::all_of(open_, &mpi_message::finished); }

  /// The oldest message that has not been collected.
  const mpi_message* oldest() const { return open_.empty() ? nullptr : &open_.front(); }

  /// A peer's failure counts only if it cuts one of this device's messages short, so a call that the peer saw through
  /// succeeds here too, however late this device makes it.
  MESHAX_INLINE const std::optional<link_fault>& fault();

  /// Moves the finished messages to `to`.
  MESHAX_INLINE void collect(std::vector<mpi_message>& to);

  /// Lets go of every message, without waiting. MPI cannot take back a send, or a receive that has begun, so the memory
  /// of those is never reused.
  MESHAX_INLINE void withdraw(memory_pool& memory) noexcept;

  /// Advances the receives that withdraw could not cancel, and says whether all have stopped writing.
  MESHAX_INLINE bool has_settled();

  /// After withdraw: tells every peer how far this device got with it, and why it stopped.
  MESHAX_INLINE void announce(const std::string& origin);

 private:
  struct tally {
    std::uint64_t sends = 0;
    std::uint64_t receives = 0;

    std::uint64_t& of(const transfer& t) { return t.sends ? sends : receives; }
  };

  struct notice {
    tally completed;  // the reader's messages whose other half the failed device finished
    char origin[496] = {};
  };

  MPI_Comm handle() const { return comm_->handle(); }

  static MESHAX_INLINE int class_of(int status);
  MESHAX_INLINE void listen();
  MESHAX_INLINE void note(const std::string& text);
  MESHAX_INLINE void finish(mpi_message& m, const MPI_Status& status, int error);

  std::shared_ptr<private_comm> comm_;
  int tag_;                    // of data; notices take the next
  std::vector<tally> counts_;  // by peer
  std::vector<mpi_message> open_;
  std::vector<MPI_Request> requests_{MPI_REQUEST_NULL};  // for the next notice, then for each of open_
  std::vector<MPI_Request> still_arriving_;
  std::vector<int> indices_;
  std::vector<MPI_Status> statuses_;
  notice incoming_;
  std::map<int, notice> notices_;
  std::optional<link_fault> fault_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/mailbox.ipp>
#endif

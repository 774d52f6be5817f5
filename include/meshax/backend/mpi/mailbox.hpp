#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <meshax/backend/cpu/cpu_backend.hpp>
#include <meshax/backend/mpi/message.hpp>
#include <meshax/backend/mpi/private_comm.hpp>

namespace meshax::detail {

/// Why a link ended: in this device's words, and in those of the device where the trouble began.
struct link_fault {
  std::string text;
  std::string origin;
};

/// One process's messages in flight, and what it has heard of stopped peers. One thread at a time may use it.
///
/// MPI only ever sees its envelopes and memory of the device's pool, which can outlive a failed transfer; anything else
/// passes through a copy.
class mailbox {
 public:
  using message = std::unique_ptr<mpi_message>;

  struct post_options {
    /// Whether to make sure that a send to a peer which sends nothing back is received. Nothing else would show that
    /// the peer is in another call, unless the caller goes on to hear from everyone.
    bool confirm = false;
    bool timed = false;
  };

  mailbox(private_comm& comm, std::shared_ptr<cpu_backend> backend, int tag)
      : comm_(comm), backend_(std::move(backend)), tag_(tag), peers_(comm.size()) {}

  /// Says whether any of the transfers has a body.
  MESHAX_INLINE bool start(const operation& op, ticket posted, std::span<const transfer> transfers, post_options how);

  /// A send and a receive without the bookkeeping, for an empty mailbox, and so without a lock. Says whether they were
  /// over within `polls` polls for each part, as they usually are. If not, call take_over.
  MESHAX_INLINE bool try_swap(const operation& op, const transfer& out, const transfer& in,
                              function_ref<void()> meanwhile, int polls);

  /// Makes a post of what try_swap has begun.
  MESHAX_INLINE void take_over(const operation& op, ticket posted);

  /// Frees the idle request that try_swap keeps. It needs no lock against `advance`.
  MESHAX_INLINE void stop_listening() noexcept;

  /// Lets MPI move data, and notes what has finished or gone wrong. It polls until there is news, `polls` times at
  /// most.
  MESHAX_INLINE void advance(int polls);

  bool empty() const { return open_.empty(); }

  /// Whether any message still needs this process to call MPI.
  MESHAX_INLINE bool in_flight() const;

  /// The oldest message up to that post which has not been collected, if any. `lingering` ones may be left out.
  MESHAX_INLINE const mpi_message* awaited(ticket posted, bool lingering) const;

  /// The messages with that peer that have been started.
  message_counts started_with(int peer) const { return peers_[peer] ? peers_[peer]->started : message_counts{}; }

  /// The same for all peers that have any. After withdraw, it counts only those that were seen through.
  MESHAX_INLINE std::map<int, message_counts> counts() const;

  /// Takes in the notices of stopped peers. Those count only if they cut one of this device's messages short, so a call
  /// that the peer saw through succeeds here too, however late this device makes it.
  MESHAX_INLINE void hear(std::span<const mpi_notice> notices);

  const std::optional<link_fault>& fault() const { return fault_; }
  MESHAX_INLINE void note_fault(const std::string& text);

  /// Moves the finished messages to `to`.
  MESHAX_INLINE void collect(std::vector<message>& to);

  /// Keeps a collected message for reuse. It needs no lock against `advance`.
  MESHAX_INLINE void recycle(message used);

  /// Lets go of every message, without waiting. MPI cannot take back a send, or a receive that has begun, so the memory
  /// of those is never reused. Returns the requests of such receives.
  MESHAX_INLINE std::vector<MPI_Request> withdraw() noexcept;

 private:
  static constexpr std::size_t most_spare = 256;
  static constexpr std::size_t most_lingering = 64;

  struct peer_state {
    message_counts started;
    std::uint64_t opened = 0;  // envelopes
    ticket last_receive = 0;
    described_calls calls;
  };

  peer_state& with(int peer) {
    if (!peers_[peer]) peers_[peer] = std::make_unique<peer_state>();
    return *peers_[peer];
  }

  /// Starts the receive of a swap's envelope. While the peer stays the same, a persistent request does that faster.
  int listen(int peer, MPI_Request& request) {
    std::byte* envelope = swapping_[1]->envelope();
    constexpr int room = mpi_message::envelope_room;
    request = MPI_REQUEST_NULL;
    if (std::exchange(listened_to_, peer) != peer) {
      free_request(listener_);
      return MPI_Irecv(envelope, room, MPI_BYTE, peer, tag_, comm_.handle(), &request);
    }
    if (listener_ == MPI_REQUEST_NULL) {
      const int status = MPI_Recv_init(envelope, room, MPI_BYTE, peer, tag_, comm_.handle(), &listener_);
      if (status != MPI_SUCCESS) return status;
    }
    const int status = MPI_Start(&listener_);
    request = listener_;
    return status;
  }

  MESHAX_INLINE message spare_message();
  MESHAX_INLINE void stage(mpi_message& m) const;
  MESHAX_INLINE void add(message m);

  // These return MPI's status. `requests` are the message's two.
  MESHAX_INLINE int launch(mpi_message& m, const operation& op, MPI_Request* requests);
  MESHAX_INLINE int start_body(mpi_message& m, MPI_Request* requests);

  MESHAX_INLINE void open_envelopes();
  MESHAX_INLINE void note_progress(mpi_message& m);

  private_comm& comm_;
  std::shared_ptr<cpu_backend> backend_;
  int tag_;  // of envelopes; bodies take the next
  std::vector<std::unique_ptr<peer_state>> peers_;
  recent_fingerprints fingerprints_;
  std::vector<message> open_;
  std::vector<MPI_Request> requests_;  // the envelope's and the body's, for each of open_
  std::vector<message> spare_;
  std::array<message, 2> swapping_;
  std::array<MPI_Request, 4> swap_requests_{};
  int swap_status_ = MPI_SUCCESS;
  MPI_Request listener_ = MPI_REQUEST_NULL;
  int listened_to_ = -1;
  std::vector<int> indices_;
  std::vector<MPI_Status> statuses_;
  bool any_finished_ = false;
  std::map<int, mpi_notice> stopped_;
  std::optional<link_fault> fault_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/mailbox.ipp>
#endif

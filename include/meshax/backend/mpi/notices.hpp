#pragma once

// What processes tell each other apart from data. Nothing is posted to receive it: a process looks when it waits.

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/environment.hpp>
#include <meshax/runtime/lookout.hpp>

namespace meshax::detail {

/// Asks a device whether it will come to a message. See inquiries.hpp.
struct inquiry {
  std::uint64_t sequence = 0;  // of the message that the sender waits for
  bool sends = false;          // whether that is the sender's send

  // The rest is about the device that asked first.
  int origin = 0;  // negative if the sender only makes itself known
  std::uint64_t wait = 0;
  std::uint64_t call = 0;
  int hops = 0;
  int other = 0;  // the device whose call the text names
  bool other_differs = false;
};

/// Says that a device has stopped, and why, or else carries an inquiry.
struct mpi_notice {
  std::uint64_t set = 0;
  int sender = 0;
  bool has_stopped = false;
  message_counts completed{};  // the reader's messages whose other half the stopped device finished
  inquiry asked{};
  char text[496] = {};

  MESHAX_INLINE void set_text(const std::string& words);
};

/// The notices of all the sets of devices on one communicator. Any thread that may call MPI may use it.
class notice_channel {
 public:
  static constexpr int tag = 0;

  /// Stops a set's device, for a reason, and closes the set.
  using eviction = std::function<void(const std::string&)>;

  MESHAX_INLINE void attach(MPI_Comm comm, int rank, int size);
  MESHAX_INLINE void open(std::uint64_t set, eviction evict);

  /// Says that this process's device has stopped, with its `completed` messages by peer. A failure is told to all. Else
  /// only those peers and log2(N) neighbours on each side are told, and the rest find out if they ask.
  MESHAX_INLINE void close(std::uint64_t set, const std::string& origin, std::map<int, message_counts> completed,
                           bool failed) noexcept;

  MESHAX_INLINE void evict_all(const std::string& reason);
  MESHAX_INLINE void send(int peer, const mpi_notice& notice) noexcept;

  /// Files what has arrived, and answers for the sets that are closed.
  MESHAX_INLINE void serve() noexcept;

  /// What has been filed for an open set.
  MESHAX_INLINE std::vector<mpi_notice> take(std::uint64_t set);

  /// Gives notices a moment to leave. A first message to a peer may have to connect, and the caller may not enter MPI
  /// again.
  MESHAX_INLINE void flush() noexcept;

  /// Sees to its end a receive that was too far along to be cancelled.
  MESHAX_INLINE void adopt(MPI_Request receive);
  MESHAX_INLINE bool any_arriving() const;

  /// The notices sent less those read. It sums to zero over the processes when none is on its way.
  std::uint64_t balance() const { return balance_; }
  bool busy() const { return !outbox_.empty() || any_arriving(); }

  /// Sends nothing from now on. Says whether that was so already.
  bool fall_silent() { return std::exchange(silent_, true); }

 private:
  static constexpr std::size_t most_endings = 64;
  static constexpr std::size_t most_filed = 256;

  struct ending {
    std::string origin;
    std::map<int, message_counts> completed;
  };

  struct outgoing {
    mpi_notice notice;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  MESHAX_INLINE void tell_of_ending(int peer, std::uint64_t set);
  MESHAX_INLINE void file(const mpi_notice& notice);

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool silent_ = false;
  std::uint64_t latest_set_ = 0;
  std::uint64_t balance_ = 0;
  std::map<std::uint64_t, eviction> open_;
  std::map<std::uint64_t, ending> endings_;
  std::map<std::uint64_t, std::vector<mpi_notice>> filed_;
  std::list<outgoing> outbox_;
  std::vector<MPI_Request> arriving_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/notices.ipp>
#endif

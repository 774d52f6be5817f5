#pragma once

// Devices in different calls may only wait, each for a message that the next will never post. So one that has waited
// for a while asks the peer. If that has not come to the message and is waiting itself, it passes the inquiry to its
// own peer, and an inquiry that comes home has found a circle (Chandy, Misra and Haas). A process whose device is gone
// answers with that.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <meshax/backend/mpi/private_comm.hpp>

namespace meshax::detail {

/// When a wait asks, and asks again.
class inquiry_pace {
 public:
  MESHAX_INLINE bool is_due(deadline::clock::duration waited);

 private:
  deadline::clock::duration next_ = std::chrono::milliseconds(50);
};

/// The inquiries of one wait for one message.
class inquiries {
 public:
  /// `wait` tells it from the device's other waits.
  inquiries(private_comm& comm, std::uint64_t set, std::uint64_t wait, const awaited_message& awaited)
      : comm_(comm), set_(set), wait_(wait), awaited_(awaited) {}

  const awaited_message& awaited() const { return awaited_; }

  MESHAX_INLINE void ask_if_due(deadline::clock::duration waited);

  /// Passes a peer's inquiry on, or returns the complaint if it closes a circle. `started` counts this device's
  /// messages with that peer.
  MESHAX_INLINE std::optional<std::string> consider(mpi_notice notice, message_counts started);

 private:
  MESHAX_INLINE void send(mpi_notice& notice);

  private_comm& comm_;
  std::uint64_t set_;
  std::uint64_t wait_;
  awaited_message awaited_;
  inquiry_pace pace_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/inquiries.ipp>
#endif

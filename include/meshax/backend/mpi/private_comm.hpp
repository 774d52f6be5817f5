#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/environment.hpp>
#include <meshax/backend/mpi/notices.hpp>
#include <meshax/runtime/deadline.hpp>
#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// What a process learns when all of a communicator's processes meet.
struct mpi_meeting {
  std::uint64_t set = 0;  // names the devices that are being made, from 1
  int tag = 0;            // this one and the next are unused
  int node_rank = 0;
  int node_size = 0;
};

/// Our duplicate of a caller's communicator, so that their messages and ours never match.
///
/// It is cached on the caller's communicator, and device sets take fresh tags on it. One for each set would not do: a
/// failed peer's late message can turn up in whichever communicator inherits the context of a freed one.
class private_comm {
 public:
  private_comm() = default;
  private_comm(const private_comm&) = delete;
  private_comm& operator=(const private_comm&) = delete;
  ~private_comm() {
    if (handle_ != MPI_COMM_NULL && !has_strays_ && !mpi_has_ended()) MPI_Comm_free(&handle_);
  }

  /// Collective the first time. `call` names the caller in errors.
  static MESHAX_INLINE std::shared_ptr<private_comm> of(MPI_Comm comm, std::string_view call,
                                                        std::chrono::milliseconds deadline);

  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  int doubt_key() const { return doubt_key_; }
  notice_channel& notices() { return notices_; }

  /// Notes that messages may stay unmatched for good.
  void expect_strays() {
    has_strays_ = true;
    mpi_doubts::of_process().add(doubt_key_);
  }

  /// Collective; blocks.
  MESHAX_INLINE mpi_meeting meet(std::string_view call, const device_options& options);

  /// Takes a step towards the end of the communicator, without waiting, and says whether that has come. Until every
  /// member has left too, and all notices have been read, this process comes to each meeting to say that it has gone.
  MESHAX_INLINE bool take_leave() noexcept;

  /// Every process's value. Collective; blocks.
  template <class T>
  std::vector<T> gather(const T& mine, std::string_view call, std::chrono::milliseconds deadline) {
    return collective(std::vector<T>(size_), call, deadline,
                      [&](std::vector<T>& all, MPI_Request* request) { return start_gather(mine, all, request); });
  }

  /// The value of rank 0. Collective; blocks.
  template <class T>
  T broadcast(const T& mine, std::string_view call, std::chrono::milliseconds deadline) {
    return collective(mine, call, deadline, [&](T& value, MPI_Request* request) {
      return MPI_Ibcast(&value, sizeof(T), MPI_BYTE, 0, handle_, request);
    });
  }

 private:
  using holder = std::shared_ptr<private_comm>;

  struct greeting {
    std::uint64_t host = 0;
    std::uint64_t call = 0;
    std::uint64_t unread = 0;  // see notice_channel::balance
    bool checked = false;
    bool has_left = false;
    bool busy = false;
    bool has_strays = false;
  };

  /// Open MPI's non-blocking gather sends to every peer, and its reduction does not.
  template <class T>
  int start_gather(const T& mine, std::vector<T>& all, MPI_Request* request) const {
    std::ranges::fill(std::as_writable_bytes(std::span(all)), std::byte{0});
    all[rank_] = mine;
    return MPI_Iallreduce(MPI_IN_PLACE, all.data(), static_cast<int>(all.size() * sizeof(T)), MPI_BYTE, MPI_BOR,
                          handle_, request);
  }

  static MESHAX_INLINE int attribute();
  static MESHAX_INLINE int largest_tag();
  MESHAX_INLINE void await(MPI_Request& request, std::string_view call, std::chrono::milliseconds allowed) const;

  /// Runs the non-blocking collective that `start(value, request)` begins, and returns the value afterwards.
  template <class T, class Start>
  T collective(T value, std::string_view call, std::chrono::milliseconds deadline, const Start& start) {
    require(!stuck_, call, ": an earlier attempt to reach this communicator's processes never finished");
    // A collective cannot be cancelled, so one that fails keeps its memory.
    T* lent = new T(std::move(value));
    try {
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(start(*lent, &request), call);
      await(request, call, deadline);
    } catch (...) {
      stuck_ = true;
      expect_strays();
      throw;
    }
    return std::move(*std::unique_ptr<T>(lent));
  }

  MPI_Comm handle_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::uint64_t meetings_ = 0;
  int doubt_key_ = mpi_doubts::of_process().new_key();
  bool stuck_ = false;
  std::atomic<bool> has_strays_ = false;
  notice_channel notices_;
  std::vector<greeting> farewells_;
  MPI_Request farewell_ = MPI_REQUEST_NULL;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/private_comm.ipp>
#endif

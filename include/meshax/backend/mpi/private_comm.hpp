#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/environment.hpp>
#include <meshax/runtime/deadline.hpp>
#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// What a process learns when all of a communicator's processes meet.
struct mpi_meeting {
  int tag = 0;  // this one and the next are unused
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
  static std::shared_ptr<private_comm> of(MPI_Comm comm, std::string_view call, std::chrono::milliseconds deadline) {
    start_mpi();
    require(comm != MPI_COMM_NULL, call, ": the communicator is MPI_COMM_NULL");
    int flag = 0;
    check_mpi(MPI_Comm_test_inter(comm, &flag), "MPI_Comm_test_inter");
    require(flag == 0, call, ": the communicator is an intercommunicator; merge it with MPI_Intercomm_merge");
    holder* cached = nullptr;
    check_mpi(MPI_Comm_get_attr(comm, attribute(), static_cast<void*>(&cached), &flag), "MPI_Comm_get_attr");
    if (flag != 0) return *cached;

    auto made = std::make_shared<private_comm>();
    check_mpi(MPI_Comm_rank(comm, &made->rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(comm, &made->size_), "MPI_Comm_size");
    check_mpi(MPI_Comm_set_attr(comm, attribute(), new holder(made)), "MPI_Comm_set_attr");
    made->handle_ =
        made->collective(MPI_Comm{MPI_COMM_NULL}, call, deadline,
                         [&](MPI_Comm& copy, MPI_Request* request) { return MPI_Comm_idup(comm, &copy, request); });
    check_mpi(MPI_Comm_set_errhandler(made->handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    return made;
  }

  MPI_Comm handle() const { return handle_; }
  int rank() const { return rank_; }
  int size() const { return size_; }
  int doubt_key() const { return doubt_key_; }

  /// Notes that messages may stay unmatched for good.
  void expect_strays() {
    has_strays_ = true;
    mpi_doubts::of_process().add(doubt_key_);
  }

  /// Collective; blocks.
  mpi_meeting meet(std::string_view call, const device_options& options) {
    char host[MPI_MAX_PROCESSOR_NAME] = {};
    int length = 0;
    check_mpi(MPI_Get_processor_name(host, &length), "MPI_Get_processor_name");
    const std::hash<std::string_view> hash;
    const greeting mine{hash(std::string_view(host, length)), hash(call), options.checked ? 1U : 0U};
    const std::vector<greeting> all = gather(mine, call, options.deadline);
    int world_size = 0;
    check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &world_size), "MPI_Comm_size");
    mpi_doubts::of_process().met(doubt_key_, size_ == world_size);

    mpi_meeting result{.tag = next_tag_};
    next_tag_ = next_tag_ < largest_tag() - 2 ? next_tag_ + 2 : 0;
    for (int r = 0; r < size_; ++r) {
      require(all[r].call == mine.call, "rank ", rank_, " is in ", call, ", but rank ", r, " is in another call");
      require(all[r].checked == all[0].checked, call, ": ranks 0 and ", r, " differ in device_options::checked");
      if (all[r].host != mine.host) continue;
      ++result.node_size;
      result.node_rank += r < rank_ ? 1 : 0;
    }
    return result;
  }

  /// Every process's value. Collective; blocks.
  template <class T>
  std::vector<T> gather(const T& mine, std::string_view call, std::chrono::milliseconds deadline) {
    return collective(std::vector<T>(size_, mine), call, deadline, [&](std::vector<T>& all, MPI_Request* request) {
      return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data(), sizeof(T), MPI_BYTE, handle_, request);
    });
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
    std::uint64_t host;
    std::uint64_t call;
    std::uint64_t checked;
  };

  static int attribute() {
    static const int key = [] {
      const auto release = [](MPI_Comm /*comm*/, int /*key*/, void* value, void* /*extra*/) -> int {
        delete static_cast<holder*>(value);
        return MPI_SUCCESS;
      };
      int made = MPI_KEYVAL_INVALID;
      check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, release, &made, nullptr), "MPI_Comm_create_keyval");
      return made;
    }();
    return key;
  }

  static int largest_tag() {
    constexpr int guaranteed = 32767;
    int* bound = nullptr;
    int found = 0;
    check_mpi(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &found), "MPI_Comm_get_attr");
    return found != 0 ? *bound : guaranteed;
  }

  void await(MPI_Request& request, std::string_view call, std::chrono::milliseconds allowed) const {
    const auto finished = [&] {
      int done = 0;
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), call);
      return done != 0;
    };
    const deadline limit(allowed);
    const auto watch = [&] {
      limit.check("waiting in ", call, " for the other ", size_ - 1,
                  " processes of the communicator; every one must call it");
    };
    poll_until(finished, watch, {std::chrono::microseconds(50), std::chrono::microseconds(20)});
  }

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
  int next_tag_ = 0;
  int doubt_key_ = mpi_doubts::of_process().new_key();
  bool stuck_ = false;
  std::atomic<bool> has_strays_ = false;
};

}  // namespace meshax::detail

#pragma once

#include <thread>

#include <meshax/backend/mpi/private_comm.hpp>
#include <meshax/backend/mpi/roster.hpp>

namespace meshax::detail {

std::shared_ptr<private_comm> private_comm::of(MPI_Comm comm, std::string_view call,
                                               std::chrono::milliseconds deadline) {
  mpi_roster::of_process().start();
  mpi_roster::of_process().serve();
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
  made->handle_ = made->collective(MPI_Comm{MPI_COMM_NULL}, call, deadline, [&](MPI_Comm& copy, MPI_Request* request) {
    return MPI_Comm_idup(comm, &copy, request);
  });
  check_mpi(MPI_Comm_set_errhandler(made->handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  made->notices_.attach(made->handle_, made->rank_, made->size_);
  mpi_roster::of_process().add(made);
  return made;
}

mpi_meeting private_comm::meet(std::string_view call, const device_options& options) {
  char host[MPI_MAX_PROCESSOR_NAME] = {};
  int length = 0;
  check_mpi(MPI_Get_processor_name(host, &length), "MPI_Get_processor_name");
  const std::hash<std::string_view> hash;
  const greeting mine{.host = hash(std::string_view(host, length)), .call = hash(call), .checked = options.checked};
  const std::vector<greeting> all = gather(mine, call, options.deadline);
  int world_size = 0;
  check_mpi(MPI_Comm_size(MPI_COMM_WORLD, &world_size), "MPI_Comm_size");
  mpi_doubts::of_process().met(doubt_key_, size_ == world_size);

  ++meetings_;
  mpi_meeting result{meetings_, notice_channel::tag + 1 + 2 * static_cast<int>(meetings_ % (largest_tag() / 2))};
  for (int r = 0; r < size_; ++r) {
    require(!all[r].has_left, call, ": rank ", r, " has left, by ending or by freeing the communicator");
    require(all[r].call == mine.call, "rank ", rank_, " is in ", call, ", but rank ", r, " is in another call");
    require(all[r].checked == all[0].checked, call, ": ranks 0 and ", r, " differ in device_options::checked");
    if (all[r].host != mine.host) continue;
    ++result.node_size;
    result.node_rank += r < rank_ ? 1 : 0;
  }
  return result;
}

bool private_comm::take_leave() noexcept {
  if (stuck_) return true;
  int status = MPI_SUCCESS;
  if (farewell_ == MPI_REQUEST_NULL) {
    farewells_.resize(size_);
    const greeting mine{
        .unread = notices_.balance(), .has_left = true, .busy = notices_.busy(), .has_strays = has_strays_};
    status = start_gather(mine, farewells_, &farewell_);
  }
  int done = 0;
  if (status == MPI_SUCCESS) status = MPI_Test(&farewell_, &done, MPI_STATUS_IGNORE);
  if (status != MPI_SUCCESS) return has_strays_ = stuck_ = true;
  if (done == 0 || !std::ranges::all_of(farewells_, &greeting::has_left)) return false;
  // The counts can be trusted only once nobody answers any more.
  if (!notices_.fall_silent()) return false;
  if (std::ranges::any_of(farewells_, &greeting::has_strays)) has_strays_ = true;
  std::uint64_t unread = 0;
  for (const greeting& each : farewells_) unread += each.unread;
  return unread == 0 && std::ranges::none_of(farewells_, &greeting::busy);
}

int private_comm::attribute() {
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

int private_comm::largest_tag() {
  constexpr int guaranteed = 32767;
  int* bound = nullptr;
  int found = 0;
  check_mpi(MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&bound), &found), "MPI_Comm_get_attr");
  return found != 0 ? *bound : guaranteed;
}

void private_comm::await(MPI_Request& request, std::string_view call, std::chrono::milliseconds allowed) const {
  const auto finished = [&] {
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), call);
    return done != 0;
  };
  const deadline limit(allowed);
  const auto watch = [&] {
    mpi_roster::of_process().serve();
    limit.check("waiting in ", call, " for the other ", size_ - 1,
                " processes of the communicator; every one must call it");
  };
  poll_until(finished, watch, {std::chrono::microseconds(50), std::chrono::microseconds(20)});
}

}  // namespace meshax::detail

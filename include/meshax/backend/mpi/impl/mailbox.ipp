#pragma once

#include <array>
#include <chrono>
#include <thread>

#include <meshax/backend/mpi/mailbox.hpp>

namespace meshax::detail {

std::string mpi_message::waiting() const {
  return concat("waiting in ", op, what.sends ? " to send to device " : " to receive from device ", what.peer);
}

mpi_bytes::mpi_bytes(std::size_t bytes) : count_(bytes <= INT_MAX ? static_cast<int>(bytes) : 1) {
  if (bytes <= INT_MAX) return;
  constexpr std::size_t piece = std::size_t{1} << 30;
  std::array<MPI_Datatype, 2> types{MPI_BYTE, MPI_BYTE};
  const std::array counts{static_cast<int>(bytes / piece), static_cast<int>(bytes % piece)};
  const std::array starts{MPI_Aint{0}, static_cast<MPI_Aint>(bytes - bytes % piece)};
  check_mpi(MPI_Type_contiguous(piece, MPI_BYTE, types.data()), "MPI_Type_contiguous");
  const int status = MPI_Type_create_struct(2, counts.data(), starts.data(), types.data(), &type_);
  MPI_Type_free(types.data());
  check_mpi(status, "MPI_Type_create_struct");
  check_mpi(MPI_Type_commit(&type_), "MPI_Type_commit");
}

mailbox::~mailbox() {
  if (mpi_has_ended()) return;
  for (MPI_Request& request : still_arriving_) MPI_Request_free(&request);
  if (requests_[0] == MPI_REQUEST_NULL) return;
  MPI_Cancel(requests_.data());
  MPI_Wait(requests_.data(), MPI_STATUS_IGNORE);  // A notice is one packet, so this cannot wait for a peer.
}

void mailbox::start(mpi_message message) {
  const mpi_bytes length(message.what.bytes);
  message.sequence = counts_[message.what.peer].of(message.what)++;
  MPI_Request* request = &requests_.emplace_back(MPI_REQUEST_NULL);
  const mpi_message& m = open_.emplace_back(std::move(message));
  if (m.what.sends) {
    check_mpi(MPI_Isend(m.wire(), length.count(), length.type(), m.what.peer, tag_, handle(), request), "MPI_Isend");
  } else {
    check_mpi(MPI_Irecv(m.wire(), length.count(), length.type(), m.what.peer, tag_, handle(), request), "MPI_Irecv");
  }
}

void mailbox::advance() {
  indices_.resize(requests_.size());
  statuses_.resize(requests_.size());
  int count = 0;
  const int result =
      MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count, indices_.data(), statuses_.data());
  if (result != MPI_SUCCESS && class_of(result) != MPI_ERR_IN_STATUS) {
    return note(concat("MPI_Testsome failed: ", mpi_error_text(result)));
  }
  for (int i = 0; count != MPI_UNDEFINED && i < count; ++i) {
    if (indices_[i] == 0) {
      notices_.emplace(statuses_[i].MPI_SOURCE, incoming_);
      listen();
    } else {
      finish(open_[indices_[i] - 1], statuses_[i], result == MPI_SUCCESS ? MPI_SUCCESS : statuses_[i].MPI_ERROR);
    }
  }
}

const std::optional<link_fault>& mailbox::fault() {
  for (std::size_t i = 0; i < open_.size() && !notices_.empty() && !fault_; ++i) {
    const mpi_message& m = open_[i];
    const auto heard = notices_.find(m.what.peer);
    if (heard == notices_.end() || m.sequence < heard->second.completed.of(m.what)) continue;
    const char* origin = heard->second.origin;
    fault_ = {concat(m.waiting(), ", which has stopped after this: ", origin), origin};
  }
  return fault_;
}

void mailbox::collect(std::vector<mpi_message>& to) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < open_.size(); ++i) {
    if (open_[i].finished) {
      to.push_back(std::move(open_[i]));
    } else if (kept++ != i) {
      open_[kept - 1] = std::move(open_[i]);
      requests_[kept] = requests_[i + 1];
    }
  }
  open_.erase(open_.begin() + static_cast<std::ptrdiff_t>(kept), open_.end());
  requests_.resize(kept + 1);
}

void mailbox::withdraw(memory_pool& memory) noexcept {
  comm_->expect_strays();
  for (std::size_t i = 0; i < open_.size(); ++i) {
    const mpi_message& m = open_[i];
    std::uint64_t& completed = counts_[m.what.peer].of(m.what);
    if (!m.finished) completed = std::min(completed, m.sequence);
    MPI_Request& request = requests_[i + 1];
    if (request == MPI_REQUEST_NULL || mpi_has_ended()) continue;
    if (!m.what.sends) MPI_Cancel(&request);
    int over = 0;
    MPI_Test(&request, &over, MPI_STATUS_IGNORE);
    if (over != 0 || request == MPI_REQUEST_NULL) continue;
    memory.retire(m.wire());
    if (m.what.sends) {
      MPI_Request_free(&request);
    } else {
      still_arriving_.push_back(request);
    }
  }
  open_.clear();
  requests_.resize(1);
}

bool mailbox::has_settled() {
  std::erase_if(still_arriving_, [](MPI_Request request) {
    int over = 0;
    MPI_Test(&request, &over, MPI_STATUS_IGNORE);
    return request == MPI_REQUEST_NULL;
  });
  return still_arriving_.empty();
}

void mailbox::announce(const std::string& origin) {
  if (mpi_has_ended()) return;
  auto notices = std::make_unique<notice[]>(counts_.size());
  std::vector<MPI_Request> requests(counts_.size(), MPI_REQUEST_NULL);
  for (int peer = 0; peer < comm_->size(); ++peer) {
    if (peer == comm_->rank()) continue;
    notices[peer].completed = {.sends = counts_[peer].receives, .receives = counts_[peer].sends};
    origin.copy(notices[peer].origin, sizeof(notice::origin) - 1);
    MPI_Isend(&notices[peer], sizeof(notice), MPI_BYTE, peer, tag_ + 1, handle(), &requests[peer]);
  }
  // A first message to a peer may have to connect, and the caller may not enter MPI again.
  int sent = 0;
  poll_for(std::chrono::milliseconds(250), [&] {
    return MPI_Testall(comm_->size(), requests.data(), &sent, MPI_STATUSES_IGNORE) != MPI_SUCCESS || sent != 0;
  });
  if (sent != 0) return;
  for (MPI_Request& request : requests) {
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
  }
  [[maybe_unused]] const notice* still_in_use = notices.release();
}

int mailbox::class_of(int status) {
  int kind = MPI_ERR_UNKNOWN;
  MPI_Error_class(status, &kind);
  return kind;
}

void mailbox::listen() {
  const int status =
      MPI_Irecv(&incoming_, sizeof(notice), MPI_BYTE, MPI_ANY_SOURCE, tag_ + 1, handle(), requests_.data());
  if (status != MPI_SUCCESS) note(concat("MPI_Irecv failed: ", mpi_error_text(status)));
}

void mailbox::note(const std::string& text) {
  if (!fault_) fault_ = {text, concat("device ", comm_->rank(), ": ", text)};
}

void mailbox::finish(mpi_message& m, const MPI_Status& status, int error) {
  const bool too_long = error != MPI_SUCCESS && class_of(error) == MPI_ERR_TRUNCATE;
  if (error != MPI_SUCCESS && !too_long) return note(concat("MPI failed ", m.waiting(), ": ", mpi_error_text(error)));
  auto bytes = static_cast<MPI_Count>(m.what.bytes);
  if (!m.what.sends && !too_long) MPI_Get_elements_x(&status, MPI_BYTE, &bytes);
  m.finished = !too_long && static_cast<std::size_t>(bytes) == m.what.bytes;
  if (m.timed) m.finished_at = now_ns();
  if (m.finished) return;
  note(concat("devices disagree: device ", comm_->rank(), " is in ", m.op, " with ", m.what.bytes,
              " bytes, but device ", m.what.peer, " sent ", too_long ? "more" : std::to_string(bytes),
              "; device_options::checked names both calls"));
}

}  // namespace meshax::detail

#pragma once

#include <bit>
#include <cstring>

#include <meshax/backend/mpi/mailbox.hpp>

namespace meshax::detail {

bool mailbox::start(const operation& op, ticket posted, std::span<const transfer> transfers, post_options how) {
  const std::uint64_t call = fingerprints_.of(op);
  for (const transfer& t : transfers) {
    if (!t.sends) with(t.peer).last_receive = posted;
  }
  bool any_body = false;
  // Sends go first, since peers wait for them, and the rest can be done while they travel.
  for (const bool sends : {true, false}) {
    for (const transfer& t : transfers) {
      if (t.sends != sends) continue;
      message made = spare_message();
      mpi_message& m = *made;
      m.what = t;
      m.op = op;
      m.call = call;
      m.posted = posted;
      m.timed = how.timed;
      m.confirmed = sends && how.confirm && with(t.peer).last_receive != posted;
      stage(m);
      add(std::move(made));
      check_mpi(launch(m, op, &requests_[requests_.size() - 2]), sends ? "MPI_Isend" : "MPI_Irecv");
      any_body = any_body || m.has_body();
    }
  }
  return any_body;
}

bool mailbox::try_swap(const operation& op, const transfer& out, const transfer& in, function_ref<void()> meanwhile,
                       int polls) {
  if (!swapping_[1]) swapping_ = {spare_message(), spare_message()};
  mpi_message& sent = *swapping_[0];
  mpi_message& received = *swapping_[1];
  MPI_Request* requests = swap_requests_.data();
  const std::uint64_t call = fingerprints_.of(op);
  peer_state& ahead = with(out.peer);
  const bool enclosed = std::max(out.bytes, in.bytes) <= mpi_message::most_enclosed;
  const auto fill_in = [&] {
    sent.what = out;
    received.what = in;
    sent.call = received.call = call;
    sent.confirmed = false;
  };
  int status = MPI_SUCCESS;
  int receive_status = MPI_SUCCESS;
  if (enclosed && ahead.calls.knows(call)) {
    // The peer waits for everything that comes before the send, and for little that comes after it.
    status = MPI_Isend(sent.envelope(), sent.enclose(call, out), MPI_BYTE, out.peer, tag_, comm_.handle(), requests);
    receive_status = listen(in.peer, requests[2]);
    requests[1] = requests[3] = MPI_REQUEST_NULL;
    fill_in();
    sent.sequence = ahead.started.sends++;
    received.sequence = with(in.peer).started.receives++;
    sent.envelope_done = received.envelope_done = received.body_done = false;
    sent.body_done = true;
  } else {
    fill_in();
    stage(sent);
    stage(received);
    status = launch(sent, op, requests);
    receive_status = launch(received, op, requests + 2);
  }
  if (receive_status != MPI_SUCCESS) status = receive_status;
  if (meanwhile) meanwhile();

  const auto await = [&](MPI_Request& request, bool& done, int allowed) {
    for (int over = 0; !done && status == MPI_SUCCESS && allowed-- > 0; done = over != 0)
      status = MPI_Test(&request, &over, MPI_STATUS_IGNORE);
    swap_status_ = status;
    return done && status == MPI_SUCCESS;
  };
  await(requests[0], sent.envelope_done, 1);
  if (!await(requests[2], received.envelope_done, polls) || !received.is_plain()) return false;
  ++peers_[in.peer]->opened;
  if (enclosed && sent.envelope_done) {
    received.land();
    return true;
  }
  status = start_body(received, requests + 2);
  if (!await(requests[3], received.body_done, polls) || !await(requests[0], sent.envelope_done, polls) ||
      !await(requests[1], sent.body_done, polls)) {
    return false;
  }
  received.land();
  for (const message& m : swapping_) {
    if (m->staging.data() != nullptr) m->staging = buffer(nullptr);
  }
  return true;
}

void mailbox::stop_listening() noexcept {
  free_request(listener_);
  listened_to_ = -1;
}

void mailbox::take_over(const operation& op, ticket posted) {
  // The listener's envelope is about to go, so it serves this once more at most.
  if (listener_ != MPI_REQUEST_NULL && swap_requests_[2] == listener_)
    (swapping_[1]->envelope_done ? swap_requests_[2] : listener_) = MPI_REQUEST_NULL;
  stop_listening();
  for (message& m : swapping_) {
    m->op = op;
    m->posted = posted;
    m->timed = m->confirmed = false;
    note_progress(*m);
    add(std::move(m));
  }
  std::ranges::copy(swap_requests_, requests_.begin());
  if (swap_status_ != MPI_SUCCESS)
    return note_fault(concat("MPI failed ", open_[1]->waiting(), ": ", mpi_error_text(swap_status_)));
  open_envelopes();
}

void mailbox::advance(int polls) {
  if (indices_.size() < requests_.size()) {
    indices_.resize(requests_.size());
    statuses_.resize(requests_.size());
  }
  int count = 0;
  int result = MPI_SUCCESS;
  do {
    result =
        MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count, indices_.data(), statuses_.data());
  } while (result == MPI_SUCCESS && count == 0 && !any_finished_ && --polls > 0);

  if (result != MPI_SUCCESS) {
    int kind = MPI_ERR_UNKNOWN;
    MPI_Error_class(result, &kind);
    if (kind != MPI_ERR_IN_STATUS) return note_fault(concat("MPI_Testsome failed: ", mpi_error_text(result)));
  }
  bool any_envelope = false;
  for (int i = 0; count != MPI_UNDEFINED && i < count; ++i) {
    mpi_message& m = *open_[indices_[i] / 2];
    free_request(requests_[indices_[i]]);
    if (result != MPI_SUCCESS && statuses_[i].MPI_ERROR != MPI_SUCCESS) {
      note_fault(concat("MPI failed ", m.waiting(), ": ", mpi_error_text(statuses_[i].MPI_ERROR)));
      continue;
    }
    const bool is_envelope = indices_[i] % 2 == 0;
    (is_envelope ? m.envelope_done : m.body_done) = true;
    any_envelope = any_envelope || (is_envelope && !m.what.sends);
    note_progress(m);
  }
  if (any_envelope && !fault_) open_envelopes();
}

bool mailbox::in_flight() const {
  return !fault_ && std::ranges::any_of(open_, [](const message& m) { return !m->finished() && !m->lingers(); });
}

const mpi_message* mailbox::awaited(ticket posted, bool lingering) const {
  for (std::size_t i = 0; i < open_.size() && open_[i]->posted <= posted; ++i) {
    if (i == most_lingering) return open_[0].get();
    if (lingering || open_[i]->timed || !open_[i]->lingers()) return open_[i].get();
  }
  return nullptr;
}

std::map<int, message_counts> mailbox::counts() const {
  std::map<int, message_counts> all;
  for (int peer = 0; peer < comm_.size(); ++peer) {
    if (peers_[peer]) all.emplace(peer, peers_[peer]->started);
  }
  return all;
}

void mailbox::hear(std::span<const mpi_notice> notices) {
  for (const mpi_notice& notice : notices) {
    if (notice.has_stopped) stopped_.emplace(notice.sender, notice);
  }
  for (std::size_t i = 0; i < open_.size() && !stopped_.empty() && !fault_; ++i) {
    const mpi_message& m = *open_[i];
    const auto heard = stopped_.find(m.what.peer);
    if (heard == stopped_.end() || m.sequence < heard->second.completed.of(m.what.sends)) continue;
    const char* origin = heard->second.text;
    fault_ = {concat(m.waiting(), ", which has stopped after this: ", origin), origin};
  }
}

void mailbox::note_fault(const std::string& text) {
  if (!fault_) fault_ = {text, concat("device ", comm_.rank(), ": ", text)};
}

void mailbox::collect(std::vector<message>& to) {
  if (!std::exchange(any_finished_, false)) return;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < open_.size(); ++i) {
    if (open_[i]->finished()) {
      to.push_back(std::move(open_[i]));
    } else if (kept++ != i) {
      open_[kept - 1] = std::move(open_[i]);
      requests_[2 * kept - 2] = requests_[2 * i];
      requests_[2 * kept - 1] = requests_[2 * i + 1];
    }
  }
  open_.resize(kept);
  requests_.resize(2 * kept);
}

void mailbox::recycle(message used) {
  if (used->staging.data() != nullptr) used->staging = buffer(nullptr);
  if (spare_.size() < most_spare) spare_.push_back(std::move(used));
}

std::vector<MPI_Request> mailbox::withdraw() noexcept {
  std::vector<MPI_Request> still_arriving;
  // Says whether MPI is done with the request's memory.
  const auto let_go = [&](MPI_Request& request, bool sends) {
    if (request == MPI_REQUEST_NULL) return true;
    if (!sends) MPI_Cancel(&request);
    int over = 0;
    MPI_Test(&request, &over, MPI_STATUS_IGNORE);
    if (over != 0) free_request(request);
    if (request == MPI_REQUEST_NULL) return true;
    sends ? void(MPI_Request_free(&request)) : still_arriving.push_back(request);
    return false;
  };
  for (std::size_t i = 0; i < open_.size(); ++i) {
    mpi_message& m = *open_[i];
    std::uint64_t& completed = peers_[m.what.peer]->started.of(m.what.sends);
    if (!m.finished() && !m.lingers()) completed = std::min(completed, m.sequence);
    const bool body_is_free = let_go(requests_[2 * i + 1], m.what.sends);
    if (!body_is_free) backend_->memory().retire(m.body());
    m.staging = buffer(nullptr);
    if (!let_go(requests_[2 * i], m.what.sends) || !body_is_free)
      mpi_process::self().keep_for_good(std::move(open_[i]));
  }
  open_.clear();
  requests_.clear();
  return still_arriving;
}

mailbox::message mailbox::spare_message() {
  if (spare_.empty()) return std::make_unique_for_overwrite<mpi_message>();
  message m = std::move(spare_.back());
  spare_.pop_back();
  return m;
}

void mailbox::stage(mpi_message& m) const {
  const transfer& t = m.what;
  if (t.bytes <= mpi_message::most_copied) return;
  // Few sizes, so that the pool can serve chunks of changing lengths.
  const std::size_t room = t.bytes < (std::size_t{16} << 20) ? std::bit_ceil(t.bytes) : t.bytes;
  m.staging = t.land || !backend_->memory().holds(t.data) ? buffer(backend_, room) : buffer(nullptr);
}

void mailbox::add(message m) {
  requests_.insert(requests_.end(), 2, MPI_REQUEST_NULL);
  open_.push_back(std::move(m));
}

int mailbox::launch(mpi_message& m, const operation& op, MPI_Request* requests) {
  const int to = m.what.peer;
  peer_state& peer = with(to);
  m.sequence = peer.started.of(m.what.sends)++;
  m.envelope_done = m.body_done = false;
  requests[0] = requests[1] = MPI_REQUEST_NULL;
  if (!m.what.sends)
    return MPI_Irecv(m.envelope(), mpi_message::envelope_room, MPI_BYTE, to, tag_, comm_.handle(), requests);
  const int length = m.seal(peer.calls, op);
  const int status =
      (m.confirmed ? MPI_Issend : MPI_Isend)(m.envelope(), length, MPI_BYTE, to, tag_, comm_.handle(), requests);
  return status != MPI_SUCCESS ? status : start_body(m, requests);
}

int mailbox::start_body(mpi_message& m, MPI_Request* requests) {
  m.body_done = !m.has_body();
  if (m.body_done) return MPI_SUCCESS;
  const mpi_bytes length(m.what.bytes - mpi_message::enclosed_of(m.what.bytes));
  if (length.status() != MPI_SUCCESS) return length.status();
  if (m.what.sends)
    return MPI_Isend(m.body(), length.count(), length.type(), m.what.peer, tag_ + 1, comm_.handle(), requests + 1);
  return MPI_Irecv(m.body(), length.count(), length.type(), m.what.peer, tag_ + 1, comm_.handle(), requests + 1);
}

void mailbox::open_envelopes() {
  for (std::size_t i = 0; i < open_.size(); ++i) {
    mpi_message& m = *open_[i];
    if (m.what.sends || !m.envelope_done) continue;
    // MPI may finish a peer's envelopes out of order, but its bodies pair up in order.
    peer_state& peer = *peers_[m.what.peer];
    if (m.sequence != peer.opened) continue;
    ++peer.opened;
    if (const auto complaint = m.open(peer.calls, comm_.rank())) return note_fault(*complaint);
    if (const int status = start_body(m, &requests_[2 * i]); status != MPI_SUCCESS)
      return note_fault(concat("MPI_Irecv failed: ", mpi_error_text(status)));
    note_progress(m);
  }
}

void mailbox::note_progress(mpi_message& m) {
  if (!m.finished()) return;
  any_finished_ = true;
  if (m.timed) m.finished_at = now_ns();
}

}  // namespace meshax::detail

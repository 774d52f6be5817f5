#pragma once

#include <bit>
#include <cstring>

#include <meshax/backend/mpi/mailbox.hpp>

namespace meshax::detail {

bool mailbox::start(const operation& op, ticket posted, std::span<const transfer> transfers, post_options how) {
  const std::uint64_t call = op.fingerprint();
  for (const transfer& t : transfers) {
    if (!t.sends) with(t.peer).last_receive = posted;
  }
  bool any_body = false;
  // Sends go first, since peers wait for them, and the rest can be done while they travel.
  for (const bool sends : {true, false}) {
    for (const transfer& t : transfers) {
      if (t.sends != sends) continue;
      peer_state& peer = with(t.peer);
      mpi_message& m = add(t);
      MPI_Request* requests = &requests_[requests_.size() - 2];
      m.op = op;
      m.call = call;
      m.posted = posted;
      m.sequence = peer.started.of(sends)++;
      m.timed = how.timed;
      m.confirmed = sends && how.confirm && peer.last_receive != posted;
      m.envelope_done = m.body_done = false;
      any_body = any_body || m.has_body();
      if (!sends) {
        check_mpi(MPI_Irecv(m.envelope(), mpi_message::envelope_room, MPI_BYTE, t.peer, tag_, comm_.handle(), requests),
                  "MPI_Irecv");
        continue;
      }
      const int length = m.seal(peer.calls);
      check_mpi((m.confirmed ? MPI_Issend : MPI_Isend)(m.envelope(), length, MPI_BYTE, t.peer, tag_, comm_.handle(),
                                                       requests),
                "MPI_Isend");
      start_body(m, requests + 1);
    }
  }
  return any_body;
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
    if (over != 0 || request == MPI_REQUEST_NULL) return true;
    sends ? void(MPI_Request_free(&request)) : still_arriving.push_back(request);
    return false;
  };
  for (std::size_t i = 0; i < open_.size(); ++i) {
    mpi_message& m = *open_[i];
    std::uint64_t& completed = peers_[m.what.peer]->started.of(m.what.sends);
    if (!m.finished() && !m.lingers()) completed = std::min(completed, m.sequence);
    if (!let_go(requests_[2 * i + 1], m.what.sends)) backend_->memory().retire(m.wire());
    m.staging = buffer(nullptr);
    if (!let_go(requests_[2 * i], m.what.sends)) mpi_process::self().keep_for_good(std::move(open_[i]));
  }
  open_.clear();
  requests_.clear();
  return still_arriving;
}

mailbox::peer_state& mailbox::with(int peer) {
  if (!peers_[peer]) peers_[peer] = std::make_unique<peer_state>();
  return *peers_[peer];
}

buffer mailbox::staging_for(const transfer& t) const {
  if (!t.land && backend_->memory().holds(t.data)) return buffer(nullptr);
  // Few sizes, so that the pool can serve chunks of changing lengths.
  buffer staging(backend_, t.bytes < (std::size_t{16} << 20) ? std::bit_ceil(t.bytes) : t.bytes);
  if (t.sends) std::memcpy(staging.data(), t.data, t.bytes);
  return staging;
}

mpi_message& mailbox::add(const transfer& t) {
  if (spare_.empty()) spare_.push_back(std::make_unique_for_overwrite<mpi_message>());
  mpi_message& m = *spare_.back();
  m.what = t;
  if (m.has_body()) m.staging = staging_for(t);
  requests_.push_back(MPI_REQUEST_NULL);
  requests_.push_back(MPI_REQUEST_NULL);
  open_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  return m;
}

void mailbox::start_body(mpi_message& m, MPI_Request* request) {
  m.body_done = !m.has_body();
  if (m.body_done) return;
  const mpi_bytes length(m.what.bytes);
  const int peer = m.what.peer;
  if (m.what.sends) {
    check_mpi(MPI_Isend(m.wire(), length.count(), length.type(), peer, tag_ + 1, comm_.handle(), request), "MPI_Isend");
  } else {
    check_mpi(MPI_Irecv(m.wire(), length.count(), length.type(), peer, tag_ + 1, comm_.handle(), request), "MPI_Irecv");
  }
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
    try {
      start_body(m, &requests_[2 * i + 1]);
    } catch (const error& cause) {
      return note_fault(cause.what());  // This may be the progress thread.
    }
    note_progress(m);
  }
}

void mailbox::note_progress(mpi_message& m) {
  if (!m.finished()) return;
  any_finished_ = true;
  if (m.timed) m.finished_at = now_ns();
}

}  // namespace meshax::detail

#pragma once

#include <bit>
#include <chrono>
#include <cstring>
#include <thread>

#include <meshax/backend/mpi/transport.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

mpi_transport::mpi_transport(cluster& all, std::shared_ptr<cpu_backend> backend, std::shared_ptr<private_comm> comm)
    : devices_(all), backend_(std::move(backend)), comm_(std::move(comm)) {
  connect("mpi::devices");
  if (thread_level_ != MPI_THREAD_MULTIPLE || comm_->size() == 1) return;
  progress_.emplace([this] {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return true;
    if (!mail_->in_flight()) return false;
    mail_->advance();
    return mail_->in_flight();
  });
}

mpi_transport::~mpi_transport() {
  progress_.reset();
  if (std::uncaught_exceptions() > exceptions_at_start_) give_up("an exception destroyed its devices");
}

void mpi_transport::connect(std::string_view call) {
  require_mpi_usable(thread_level_);
  if (mail_) {
    // A peer that still waits in an earlier call would otherwise never come.
    give_up("it has gone on to mpi::reconnect");
    settle(call);
  }
  const mpi_meeting met = comm_->meet(call, devices_.options());
  crowded_ = met.node_size > static_cast<int>(std::thread::hardware_concurrency());
  const std::lock_guard lock(mutex_);
  mail_ = std::make_unique<mailbox>(comm_, met.tag);
  tally = {};
  ended_.reset();
  announced_ = false;
}

ticket mpi_transport::post(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  agree(op, group, transfers);
  return start(op, transfers);
}

void mpi_transport::join(ticket posted) {
  check_health();
  std::optional<deadline> limit;  // since the latest arrival
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!awaits(posted)) return;
    mail_->advance();
    if (const std::optional<link_fault> fault = mail_->fault()) {
      lock.unlock();
      end_with(*fault);
    }
    mail_->collect(arrived_);
    lock.unlock();
    if (!arrived_.empty()) {
      land_arrivals();
      limit.reset();
    } else if (!limit) {
      limit.emplace(devices_.options().deadline);
    } else {
      pause(*limit);
    }
  }
}

void mpi_transport::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                     std::span<std::byte> all) {
  if (devices_.options().checked) agree(op, group, record_transfers(group, mine, all));
  swap_records(op, group, mine, all);
}

void mpi_transport::abandon() noexcept {
  devices_.threads().abort(0);
  withdraw("a collective was left unfinished");
}

void mpi_transport::check_health() {
  if (ended_) fail("these devices failed earlier (", *ended_, "); call mpi::reconnect on every process, or exit");
}

void mpi_transport::give_up(const std::string& reason) noexcept {
  announce(concat("device ", comm_->rank(), ": ", reason));
}

void mpi_transport::settle(std::string_view call) {
  const deadline limit(devices_.options().deadline);
  const std::lock_guard lock(mutex_);
  poll_until([&] { return mail_->has_settled(); },
             [&] {
               limit.check("waiting in ", call,
                           " for the rest of a message of the failed call; every process must call it");
             });
}

void mpi_transport::agree(const operation& op, const device_group& group, std::span<const transfer> transfers) {
  if (!devices_.options().checked) return;
  check_agreement(op, group, transfers, [&](auto mine, auto all) { swap_records(op, group, mine, all); });
}

void mpi_transport::swap_records(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                 std::span<std::byte> all) {
  try {
    exchange_in_rounds(group, mine, all, [&](std::span<const transfer> round) { join(start(op, round)); });
  } catch (...) {
    abandon();
    throw;
  }
}

buffer mpi_transport::staging_for(const transfer& t) {
  if (t.bytes == 0 || (!t.land && backend_->memory().holds(t.data))) return buffer(nullptr);
  // Few sizes, so that the pool can serve chunks of changing lengths.
  buffer staging(backend_, t.bytes < (std::size_t{16} << 20) ? std::bit_ceil(t.bytes) : t.bytes);
  if (t.sends) std::memcpy(staging.data(), t.data, t.bytes);
  return staging;
}

ticket mpi_transport::start(const operation& op, std::span<const transfer> transfers) {
  check_health();
  require_mpi_usable(thread_level_);
  ++posts_;
  add_to_tally(op, comm_->rank(), transfers);
  bool large = false;
  // Receives go first, so that fewer messages arrive unexpected and have to be copied twice.
  for (const bool sends : {false, true}) {
    for (const transfer& t : transfers) {
      if (t.sends != sends) continue;
      mpi_message message{t, op, posts_, staging_for(t)};
      message.timed = tracing() != nullptr;
      large = large || t.bytes > eager_bytes;
      const std::lock_guard lock(mutex_);
      mail_->start(std::move(message));
    }
  }
  if (large && progress_) progress_->wake();
  return posts_;
}

void mpi_transport::land_arrivals() {
  for (const mpi_message& m : arrived_) {
    if (m.timed && tracing() != nullptr) tracing()->note_finished(m.posted, m.finished_at);
    if (m.what.land) {
      const traced span(tracing(), "unpack");
      m.what.land(m.what.cookie, m.wire());
    } else if (!m.what.sends && m.wire() != m.what.data) {
      std::memcpy(m.what.data, m.wire(), m.what.bytes);
    }
  }
  arrived_.clear();
}

void mpi_transport::pause(const deadline& limit) {
  using namespace std::chrono_literals;
  const auto waited = limit.waited();
  if (waited >= devices_.options().deadline) {
    std::unique_lock lock(mutex_);
    const std::string text = limit.complaint(mail_->oldest()->waiting());
    lock.unlock();
    end_with({concat(text, deadline_advice), concat("device ", comm_->rank(), ": ", text)});
  }
  poll_pace{.awake = crowded_ ? 20us : 1s, .longest_sleep = 20us}.pause(waited);
}

void mpi_transport::end_with(const link_fault& fault) {
  devices_.threads().abort(0);
  announce(fault.origin);
  fail(fault.text);
}

void mpi_transport::withdraw(const std::string& reason) noexcept {
  const std::lock_guard lock(mutex_);
  mail_->withdraw(backend_->memory());
  arrived_.clear();
  if (!announced_) ended_ = reason;
}

void mpi_transport::announce(const std::string& origin) noexcept {
  withdraw(origin);
  const std::lock_guard lock(mutex_);
  if (!std::exchange(announced_, true)) mail_->announce(origin);
}

}  // namespace meshax::detail

#pragma once

#include <bit>
#include <chrono>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/mailbox.hpp>
#include <meshax/backend/mpi/progress_thread.hpp>
#include <meshax/runtime/agreement_check.hpp>
#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

/// Links CPU devices that are processes. MPI only ever sees memory of the device's pool, which can outlive a failed
/// transfer; anything else passes through a copy.
class mpi_transport final : public transport {
 public:
  /// Collective; blocks.
  mpi_transport(cluster& all, std::shared_ptr<cpu_backend> backend, std::shared_ptr<private_comm> comm)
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

  ~mpi_transport() override {
    progress_.reset();
    if (std::uncaught_exceptions() > exceptions_at_start_) give_up("an exception destroyed its devices");
  }

  /// Starts afresh, whatever state the link was in. Collective; blocks.
  void connect(std::string_view call) {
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
    ended_.reset();
    announced_ = false;
  }

  ticket post(const operation& op, const device_group& group, std::span<const transfer> transfers) override {
    agree(op, group, transfers);
    return start(op, transfers);
  }

  void join(ticket posted) override {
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

  void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    if (devices_.options().checked) agree(op, group, record_transfers(group, mine, all));
    swap_records(op, group, mine, all);
  }

  void abandon() noexcept override {
    devices_.threads().abort(0);
    withdraw("a collective was left unfinished");
  }

  void check_health() override {
    if (ended_) fail("these devices failed earlier (", *ended_, "); call mpi::reconnect on every process, or exit");
  }

  void give_up(const std::string& reason) noexcept override {
    announce(concat("device ", comm_->rank(), ": ", reason));
  }

 private:
  /// Smaller messages are sent at once, and need no help to arrive.
  static constexpr std::size_t eager_bytes = 4000;

  /// A receive that had begun goes on writing, maybe into a ring or an array that is used again. Its sender moves it
  /// along while it waits for this process to meet it.
  void settle(std::string_view call) {
    const deadline limit(devices_.options().deadline);
    const std::lock_guard lock(mutex_);
    poll_until([&] { return mail_->has_settled(); },
               [&] {
                 limit.check("waiting in ", call,
                             " for the rest of a message of the failed call; every process must call it");
               });
  }

  void agree(const operation& op, const device_group& group, std::span<const transfer> transfers) {
    if (!devices_.options().checked) return;
    check_agreement(op, group, transfers, [&](auto mine, auto all) { swap_records(op, group, mine, all); });
  }

  void swap_records(const operation& op, const device_group& group, std::span<const std::byte> mine,
                    std::span<std::byte> all) {
    copy_own_record(group, mine, all);
    try {
      join(start(op, record_transfers(group, mine, all)));
    } catch (...) {
      abandon();
      throw;
    }
  }

  buffer staging_for(const transfer& t) {
    if (t.bytes == 0 || (!t.land && backend_->memory().holds(t.data))) return buffer(nullptr);
    // Few sizes, so that the pool can serve chunks of changing lengths.
    buffer staging(backend_, t.bytes < (std::size_t{16} << 20) ? std::bit_ceil(t.bytes) : t.bytes);
    if (t.sends) std::memcpy(staging.data(), t.data, t.bytes);
    return staging;
  }

  ticket start(const operation& op, std::span<const transfer> transfers) {
    check_health();
    require_mpi_usable(thread_level_);
    ++posts_;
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

  trace_hook* tracing() const { return devices_.local(0).tracing(); }

  bool awaits(ticket posted) const { return mail_->oldest() != nullptr && mail_->oldest()->posted <= posted; }

  void land_arrivals() {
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

  /// A large message moves only as fast as it is polled, so a process with a core of its own sleeps late.
  void pause(const deadline& limit) {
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

  [[noreturn]] void end_with(const link_fault& fault) {
    devices_.threads().abort(0);
    announce(fault.origin);
    fail(fault.text);
  }

  void withdraw(const std::string& reason) noexcept {
    const std::lock_guard lock(mutex_);
    mail_->withdraw(backend_->memory());
    arrived_.clear();
    if (!announced_) ended_ = reason;
  }

  void announce(const std::string& origin) noexcept {
    withdraw(origin);
    const std::lock_guard lock(mutex_);
    if (!std::exchange(announced_, true)) mail_->announce(origin);
  }

  cluster& devices_;
  std::shared_ptr<cpu_backend> backend_;
  std::shared_ptr<private_comm> comm_;
  const int thread_level_ = mpi_thread_level();
  const int exceptions_at_start_ = std::uncaught_exceptions();
  bool crowded_ = false;
  ticket posts_ = 0;
  std::vector<mpi_message> arrived_;
  std::optional<std::string> ended_;
  bool announced_ = false;

  std::mutex mutex_;  // guards mail_
  std::unique_ptr<mailbox> mail_;
  std::optional<progress_thread> progress_;
};

}  // namespace meshax::detail

#pragma once

#include <array>
#include <chrono>

#include <meshax/backend/mpi/roster.hpp>
#include <meshax/backend/mpi/transport.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

mpi_transport::mpi_transport(cluster& all, std::shared_ptr<cpu_backend> backend, std::shared_ptr<private_comm> comm)
    : devices_(all), backend_(std::move(backend)), comm_(std::move(comm)) {
  if (thread_level_ == MPI_THREAD_MULTIPLE && comm_->size() > 1) {
    progress_ = std::make_unique<progress_thread>([this] {
      const std::unique_lock lock(mutex_, std::try_to_lock);
      if (!lock) return true;
      if (!mail_ || !mail_->in_flight()) return false;
      // The first may only fetch an envelope, which the second opens.
      for (int i = 0; i < 2; ++i) mail_->advance(1);
      return mail_->in_flight();
    });
  }
  connect("mpi::devices");
}

mpi_transport::~mpi_transport() {
  progress_.reset();
  if (std::uncaught_exceptions() > exceptions_at_start_) give_up("an exception destroyed its devices");
  leave("its devices were destroyed");
}

void mpi_transport::connect(std::string_view call) {
  require_mpi_usable(thread_level_);
  if (mail_) {
    // A peer that still waits in an earlier call would otherwise never come.
    comm_->expect_strays();
    leave("it has gone on to mpi::reconnect");
    settle(call);
  }
  const mpi_meeting met = comm_->meet(call, devices_.options());
  crowded_ = met.node_size > static_cast<int>(std::thread::hardware_concurrency());
  {
    const auto lock = lock_mail();
    mail_ = std::make_unique<mailbox>(*comm_, backend_, met.tag);
  }
  ended_.reset();
  announced_ = false;
  set_ = met.set;
  comm_->notices().open(set_, [this](const std::string& reason) { leave(reason); });
}

ticket mpi_transport::post(const operation& op, const device_group& /*group*/, std::span<const transfer> transfers) {
  return start(op, transfers, true);
}

void mpi_transport::join(ticket posted) {
  check_health();
  wait(posted, false);
}

bool mpi_transport::is_over(ticket posted) {
  if (ended_) return false;
  auto lock = lock_mail();
  mail_->advance(polls());
  if (mail_->fault()) return false;
  mail_->collect(arrived_);
  const bool over = mail_->awaited(posted, false) == nullptr;
  lock = {};
  land_arrivals();
  return over;
}

void mpi_transport::exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                     std::span<std::byte> all) {
  try {
    if (group.size() == 2) {
      const std::size_t bytes = all.size() / 2;
      const int other = 1 - group.me;
      const std::byte* outgoing = mine.data() + (mine.size() == all.size() ? other * bytes : 0);
      return swap(op, group, send_to(group.members[other], outgoing, bytes),
                  receive_from(group.members[other], all.data() + other * bytes, bytes),
                  [&] { copy_own_record(group, mine, all); });
    }
    // Every member hears from every other in the end, so no send needs confirming.
    exchange_in_rounds(group, mine, all,
                       [&](std::span<const transfer> round) { swap(op, group, round[0], round[1], {}); });
  } catch (...) {
    abandon();
    throw;
  }
}

void mpi_transport::swap(const operation& op, const device_group& /*group*/, const transfer& out, const transfer& in,
                         function_ref<void()> meanwhile) {
  if (!mail_->empty() || tracing() != nullptr) {
    start(op, std::array{out, in}, false);
    if (meanwhile) meanwhile();
  } else {
    const ticket posted = next_ticket();
    if (mail_->try_swap(op, out, in, meanwhile, polls())) return;
    const auto lock = lock_mail();
    mail_->take_over(op, posted);
  }
  wait(posts_, false);
}

void mpi_transport::abandon() noexcept {
  devices_.threads().abort(0);
  if (process_.forked) return;
  comm_->expect_strays();
  withdraw("a collective was left unfinished");
}

void mpi_transport::confirm_sends() {
  if (mail_->empty()) return;
  check_health();
  wait(posts_, true);
}

void mpi_transport::check_health() {
  if (process_.forked || process_.finalized) require_mpi_usable(thread_level_);
  if (ended_) fail("these devices failed earlier (", *ended_, "); call mpi::reconnect on every process, or exit");
}

void mpi_transport::give_up(const std::string& reason) noexcept {
  if (!process_.forked) announce(concat("device ", comm_->rank(), ": ", reason), true);
}

void mpi_transport::settle(std::string_view call) {
  const deadline limit(devices_.options().deadline);
  poll_until([&] { return !comm_->notices().any_arriving(); },
             [&] {
               mpi_roster::of_process().serve();
               limit.check("waiting in ", call,
                           " for the rest of a message of the failed call; every process must call it");
             });
}

void mpi_transport::look_around() {
  check_health();
  require_mpi_usable(thread_level_);
  allowed_thread_ = std::this_thread::get_id();
  mpi_roster::of_process().serve();
}

ticket mpi_transport::start(const operation& op, std::span<const transfer> transfers, bool confirm) {
  const ticket posted = next_ticket();
  auto lock = lock_mail();
  const bool any_body = mail_->start(op, posted, transfers, {confirm, tracing() != nullptr});
  lock = {};
  // An envelope is sent at once, and needs no help to arrive.
  if (any_body && progress_) progress_->wake();
  return posted;
}

void mpi_transport::wait(ticket posted, bool lingering) {
  std::optional<long_wait> waiting;  // since the latest arrival
  for (bool first = true;; first = false) {
    auto lock = lock_mail();
    if (first && !mail_->fault() && mail_->awaited(posted, lingering) == nullptr) return;
    mail_->advance(polls());
    if (const std::optional<link_fault>& fault = mail_->fault()) {
      lock = {};  // A fault never changes.
      end_with(*fault);
    }
    mail_->collect(arrived_);
    const mpi_message* awaited = mail_->awaited(posted, lingering);
    lock = {};
    if (!arrived_.empty()) {
      land_arrivals();
      waiting.reset();
    } else if (waiting && waiting->awaited == awaited) {
      pause(*waiting);
    } else if (awaited != nullptr) {
      const awaited_message about{awaited->op, awaited->what.peer, awaited->what.sends, awaited->sequence};
      waiting.emplace(long_wait{deadline(devices_.options().deadline), awaited, {*comm_, set_, ++long_waits_, about}});
    }
    if (awaited == nullptr) return;
  }
}

void mpi_transport::land_arrivals() {
  for (mailbox::message& m : arrived_) {
    if (m->timed && tracing() != nullptr) tracing()->note_finished(m->posted, m->finished_at);
    if (!m->what.sends) {
      const traced span(m->what.land ? tracing() : nullptr, "unpack");
      m->land();
    }
    mail_->recycle(std::move(m));
  }
  arrived_.clear();
}

void mpi_transport::pause(long_wait& waiting) {
  using namespace std::chrono_literals;
  const auto waited = waiting.limit.waited();
  if (waited >= waiting.next_look) {
    waiting.next_look = waited + 500us;
    read_notices(waiting.asking);
    waiting.asking.ask_if_due(waited);
  }
  if (waited >= devices_.options().deadline) {
    const std::string text = waiting.limit.complaint(waiting.awaited->waiting());
    end_with({concat(text, deadline_advice), concat("device ", comm_->rank(), ": ", text)});
  }
  // A large message moves only as fast as it is polled, so a process with a core of its own sleeps late.
  poll_pace{.awake = crowded_ ? 20us : 1s, .longest_sleep = 20us}.pause(waited);
}

void mpi_transport::read_notices(inquiries& asking) {
  mpi_roster::of_process().serve();
  const std::vector<mpi_notice> notices = comm_->notices().take(set_);
  std::optional<std::string> circle;
  for (std::size_t i = 0; i < notices.size() && !circle; ++i)
    circle = asking.consider(notices[i], mail_->started_with(notices[i].sender));
  const auto lock = lock_mail();
  // An envelope that came before a notice says more, if it is wrong.
  if (!notices.empty()) mail_->advance(1);
  if (circle) mail_->note_fault(*circle);
  mail_->hear(notices);
}

void mpi_transport::end_with(const link_fault& fault) {
  devices_.threads().abort(0);
  announce(fault.origin, true);
  fail(fault.text);
}

void mpi_transport::withdraw(const std::string& reason) noexcept {
  if (!announced_) ended_ = reason;
  arrived_.clear();
  mail_->stop_listening();
  if (mail_->empty()) return;
  comm_->expect_strays();
  auto lock = lock_mail();
  const std::vector<MPI_Request> still_arriving = mail_->withdraw();
  lock = {};
  for (MPI_Request request : still_arriving) comm_->notices().adopt(request);
}

void mpi_transport::announce(const std::string& origin, bool failed) noexcept {
  if (failed) comm_->expect_strays();
  withdraw(origin);
  if (!std::exchange(announced_, true)) comm_->notices().close(set_, origin, mail_->counts(), failed);
}

void mpi_transport::leave(const std::string& reason) noexcept {
  announce(concat("device ", comm_->rank(), ": ", reason), false);
}

}  // namespace meshax::detail

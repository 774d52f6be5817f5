#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <meshax/backend/mpi/inquiries.hpp>
#include <meshax/backend/mpi/mailbox.hpp>
#include <meshax/runtime/cluster.hpp>
#include <meshax/runtime/progress_thread.hpp>

namespace meshax::detail {

/// Links CPU devices that are processes.
class mpi_transport final : public transport {
 public:
  /// Collective; blocks.
  MESHAX_INLINE mpi_transport(cluster& all, std::shared_ptr<cpu_backend> backend, std::shared_ptr<private_comm> comm);

  MESHAX_INLINE ~mpi_transport() override;

  /// Starts afresh, whatever state the link was in. Collective; blocks.
  MESHAX_INLINE void connect(std::string_view call);

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE void join(ticket posted) override;
  bool takes_stand_in() const override { return progress_ != nullptr; }

  /// A fault is left for the device's thread to find.
  MESHAX_INLINE bool is_over(ticket posted) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE void swap(const operation& op, const device_group& group, const transfer& out, const transfer& in,
                          function_ref<void()> meanwhile) override;
  std::size_t most_open_ended() const override { return mpi_message::most_enclosed; }
  MESHAX_INLINE void abandon() noexcept override;
  MESHAX_INLINE void confirm_sends() override;
  MESHAX_INLINE void check_health() override;
  MESHAX_INLINE void give_up(const std::string& reason) noexcept override;

 private:
  /// Inquiries would pile up at a device that is always the last to come, and so never waits.
  static constexpr ticket posts_between_looks = 1024;

  /// A wait for one message that the first few polls did not end.
  struct long_wait {
    deadline limit;
    const mpi_message* awaited;
    inquiries asking;
    deadline::clock::duration next_look = std::chrono::microseconds(200);
  };

  /// A receive that had begun goes on writing, maybe into a ring or an array that is used again. Its sender moves it
  /// along while it waits for this process to meet it.
  MESHAX_INLINE void settle(std::string_view call);

  /// Checks that this thread may post now.
  ticket next_ticket() {
    const bool as_before = !ended_ && !process_.forked && allowed_thread_ == std::this_thread::get_id();
    if (++posts_ % posts_between_looks == 0 || !as_before) look_around();
    return posts_;
  }

  MESHAX_INLINE void look_around();

  MESHAX_INLINE ticket start(const operation& op, std::span<const transfer> transfers, bool confirm);
  MESHAX_INLINE void wait(ticket posted, bool lingering);
  MESHAX_INLINE void land_arrivals();
  MESHAX_INLINE void pause(long_wait& waiting);
  MESHAX_INLINE void read_notices(inquiries& asking);

  /// With a core to itself, a process polls for a few microseconds before it first reads the clock.
  int polls() const { return crowded_ ? 2 : 64; }

  trace_hook* tracing() const { return devices_.local(0).tracing(); }

  std::unique_lock<std::mutex> lock_mail() {
    return progress_ ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
  }

  [[noreturn]] MESHAX_INLINE void end_with(const link_fault& fault);
  MESHAX_INLINE void withdraw(const std::string& reason) noexcept;
  MESHAX_INLINE void announce(const std::string& origin, bool failed) noexcept;

  /// Ends a link that has not failed.
  MESHAX_INLINE void leave(const std::string& reason) noexcept;

  cluster& devices_;
  std::shared_ptr<cpu_backend> backend_;
  std::shared_ptr<private_comm> comm_;
  const mpi_process& process_ = mpi_process::self();
  const int thread_level_ = mpi_thread_level();
  const int exceptions_at_start_ = std::uncaught_exceptions();
  std::thread::id allowed_thread_;  // the latest that was found to be allowed to call MPI
  bool crowded_ = false;
  std::uint64_t set_ = 0;
  ticket posts_ = 0;
  std::uint64_t long_waits_ = 0;
  std::vector<mailbox::message> arrived_;
  std::optional<std::string> ended_;
  bool announced_ = false;

  std::mutex mutex_;  // guards mail_ from the progress thread
  std::unique_ptr<mailbox> mail_;
  // Most MPI libraries move a large message only while some thread is inside them.
  std::unique_ptr<progress_thread> progress_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/transport.ipp>
#endif

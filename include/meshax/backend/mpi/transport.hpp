#pragma once

#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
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
  MESHAX_INLINE mpi_transport(cluster& all, std::shared_ptr<cpu_backend> backend, std::shared_ptr<private_comm> comm);

  MESHAX_INLINE ~mpi_transport() override;

  /// Starts afresh, whatever state the link was in. Collective; blocks.
  MESHAX_INLINE void connect(std::string_view call);

  MESHAX_INLINE ticket post(const operation& op, const device_group& group,
                            std::span<const transfer> transfers) override;
  MESHAX_INLINE void join(ticket posted) override;
  MESHAX_INLINE void exchange_on_host(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                      std::span<std::byte> all) override;
  MESHAX_INLINE void abandon() noexcept override;
  MESHAX_INLINE void check_health() override;
  MESHAX_INLINE void give_up(const std::string& reason) noexcept override;

 private:
  /// Smaller messages are sent at once, and need no help to arrive.
  static constexpr std::size_t eager_bytes = 4000;

  /// A receive that had begun goes on writing, maybe into a ring or an array that is used again. Its sender moves it
  /// along while it waits for this process to meet it.
  MESHAX_INLINE void settle(std::string_view call);

  MESHAX_INLINE void agree(const operation& op, const device_group& group, std::span<const transfer> transfers);
  MESHAX_INLINE void swap_records(const operation& op, const device_group& group, std::span<const std::byte> mine,
                                  std::span<std::byte> all);
  MESHAX_INLINE buffer staging_for(const transfer& t);
  MESHAX_INLINE ticket start(const operation& op, std::span<const transfer> transfers);

  trace_hook* tracing() const { return devices_.local(0).tracing(); }

  bool awaits(ticket posted) const { return mail_->oldest() != nullptr && mail_->oldest()->posted <= posted; }

  MESHAX_INLINE void land_arrivals();

  /// A large message moves only as fast as it is polled, so a process with a core of its own sleeps late.
  MESHAX_INLINE void pause(const deadline& limit);

  [[noreturn]] MESHAX_INLINE void end_with(const link_fault& fault);
  MESHAX_INLINE void withdraw(const std::string& reason) noexcept;
  MESHAX_INLINE void announce(const std::string& origin) noexcept;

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

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/mpi/impl/transport.ipp>
#endif

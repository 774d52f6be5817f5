#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A thread for ncclCommDestroy or ncclCommAbort. Those return only when the node's other ranks have called them too,
/// and every graph that captured the communicator is gone, which may be never. So nobody joins it.
class closer {
 public:
  /// Returns once the thread is about to call `close`, which must own all that it uses. GPU `ordinal` is current there.
  MESHAX_INLINE void start(int ordinal, const std::function<void()>& close) noexcept;

  MESHAX_INLINE void wait_at_most(std::chrono::milliseconds allowed) const;

  /// Says whether all of the process's have ended in time.
  static MESHAX_INLINE bool wait_for_all(std::chrono::milliseconds allowed);

  /// Lets an exit with status 0 wait that long for them, since a slower peer may still be reading this GPU's buffers.
  static void wait_at_exit(std::chrono::milliseconds allowed) { of_process().patience = allowed.count(); }

 private:
  static MESHAX_INLINE void at_exit(int status);

  enum class stage { starting, closing, ended };

  struct census {
    std::atomic<int> running = 0;
    std::atomic<int> process = 0;  // that started them, and not a forked child
    std::atomic<std::chrono::milliseconds::rep> patience = 0;
  };

  MESHAX_DETAIL_SHARED_STATE static census& of_process() {
    static constinit census all;
    return all;
  }

  std::shared_ptr<std::atomic<stage>> stage_ = std::make_shared<std::atomic<stage>>(stage::ended);
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/nccl/impl/closer.ipp>
#endif

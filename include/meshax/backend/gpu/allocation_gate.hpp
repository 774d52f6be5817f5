#pragma once

#include <condition_variable>
#include <mutex>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// Keeps calls such as cudaMalloc apart from the launches of a transfer between the process's own GPUs. Between two of
/// those launches, such a call would wait for the first kernel, which waits for the second, whose launch CUDA holds up
/// until the call is over. A group's meeting stops only its own threads, and not another group's or one that drops an
/// array.
///
/// Any number of threads may be on one side. None queues behind a waiter, so once one member of a group is in, the rest
/// get in too. The wait has no deadline of its own, since what the other side waits for has one.
class gate_pass {
 public:
  enum class side { allocating, launching };

  explicit MESHAX_INLINE gate_pass(side mine);
  gate_pass(const gate_pass&) = delete;
  gate_pass& operator=(const gate_pass&) = delete;
  MESHAX_INLINE ~gate_pass();

 private:
  struct gate {
    std::mutex mutex;
    std::condition_variable emptied;
    side open_to = side::allocating;
    int inside = 0;
  };

  /// Never destroyed, because a static array may be freed after it.
  static MESHAX_INLINE gate& of_process();
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/allocation_gate.ipp>
#endif

#pragma once

#include <condition_variable>
#include <mutex>

#include <meshax/core/config.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

/// Keeps calls such as cudaMalloc apart from the launches of a transfer between the process's own GPUs. Between two of
/// those launches, such a call would wait for the first kernel, which waits for the second, whose launch CUDA holds up
/// until the call is over. A group's meeting stops only its own threads, and not another group's or one that drops an
/// array.
///
/// Any number of threads may be on one side. None queues behind a waiter, so once one member of a group is in, the rest
/// get in too.
class gate_pass {
 public:
  /// To allocate. This wait needs no deadline, since all that a launch waits for has one.
  MESHAX_INLINE gate_pass();

  /// To launch. Throws if a caller's memory resource is still busy at the `limit`.
  explicit MESHAX_INLINE gate_pass(const deadline& limit);

  gate_pass(const gate_pass&) = delete;
  gate_pass& operator=(const gate_pass&) = delete;
  MESHAX_INLINE ~gate_pass();

 private:
  enum class side { allocating, launching };

  struct gate {
    std::mutex mutex;
    std::condition_variable emptied;
    side open_to = side::allocating;
    int inside = 0;

    bool admits(side mine) const { return inside == 0 || open_to == mine; }
  };

  /// Never destroyed, because a static array may be freed after it.
  MESHAX_DETAIL_SHARED_STATE static gate& of_process() {
    static auto* const all = new gate;  // NOLINT(bugprone-unhandled-exception-at-new)
    return *all;
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/impl/allocation_gate.ipp>
#endif

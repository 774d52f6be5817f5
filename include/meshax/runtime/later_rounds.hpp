#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include <meshax/runtime/float_modes.hpp>
#include <meshax/runtime/progress_thread.hpp>

namespace meshax::detail {

/// The posts that an asynchronous collective of several rounds has yet to make. Whatever posts next makes them first,
/// so all devices post in one order, wherever each of them waits. Until then a thread stands in for the device, whose
/// own may be blocked in the caller's code, waiting for a peer that needs them.
class later_rounds {
 public:
  /// Makes the posts, and says whether it made all. Unless `waits`, it stops at a round that is not over.
  using posts = std::function<bool(bool waits)>;

  MESHAX_INLINE void defer(posts rest, bool with_stand_in);

  void catch_up() {
    if (any_) make_rest();
  }

  MESHAX_INLINE void forget() noexcept;

  /// Keeps the stand-in off the link, for a use of it that posts nothing.
  std::unique_lock<std::recursive_mutex> hold() {
    return any_ ? std::unique_lock(mutex_) : std::unique_lock<std::recursive_mutex>();
  }

  MESHAX_DETAIL_SHARED_STATE static bool& is_stand_in() {
    thread_local bool is = false;
    return is;
  }

 private:
  MESHAX_INLINE void make_rest();

  /// Says whether to look again.
  MESHAX_INLINE bool stand_in() noexcept;

  bool any_ = false;  // The stand-in never writes it.
  std::recursive_mutex mutex_;
  posts rest_;
  std::exception_ptr failure_;
  std::optional<float_modes> modes_;  // the device's, if the stand-in may post
  std::unique_ptr<progress_thread> thread_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/later_rounds.ipp>
#endif

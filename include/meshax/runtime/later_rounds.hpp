#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include <meshax/runtime/float_modes.hpp>
#include <meshax/runtime/progress_thread.hpp>

namespace meshax::detail {

/// The posts that asynchronous collectives have yet to make, oldest first. Whatever posts next makes them first, or
/// queues behind them, so all devices post in one order, wherever each of them waits. Until then a thread stands in for
/// the device, whose own may be blocked in the caller's code, waiting for a peer that needs them.
class later_rounds {
 public:
  /// Makes one collective's posts, and says whether it made all. Unless `waits`, it stops at a round that is not over.
  /// Once it has thrown it always throws.
  using posts = std::function<bool(bool waits)>;

  /// Returns their place in the queue, which is not zero.
  MESHAX_INLINE std::uint64_t defer(posts rest, bool with_stand_in);

  bool any_left() {
    const auto held = hold();
    return any_ && !queue_.empty();
  }

  /// Makes the posts up to that place, and those after it that need no wait.
  void catch_up(std::uint64_t place = ~std::uint64_t{0}) {
    if (any_) make_rest(place);
  }

  /// After a failure, when no more posts would pair up.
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
  struct entry {
    std::uint64_t place;
    posts rest;
  };

  MESHAX_INLINE void make_rest(std::uint64_t place);
  MESHAX_INLINE void advance(std::uint64_t waiting_until);

  /// Says whether to look again.
  MESHAX_INLINE bool stand_in() noexcept;

  bool any_ = false;  // The stand-in never writes it.
  bool advancing_ = false;
  std::uint64_t places_ = 0;
  std::recursive_mutex mutex_;
  std::list<entry> queue_;
  std::optional<float_modes> modes_;  // the device's, if the stand-in may post
  std::unique_ptr<progress_thread> thread_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/later_rounds.ipp>
#endif

#pragma once

// References that outlast a change of address, as when a std::vector grows.

#include <cstddef>
#include <memory>
#include <mutex>

#include <meshax/core/config.hpp>

namespace meshax::detail {

/// A member of an object that can be followed. Until it is, a move only tests a pointer.
class move_trail {
 public:
  struct stop {
    const move_trail* here = nullptr;  // null once the variable is destroyed
    std::shared_ptr<stop> next;        // the variable that was constructed from it, until it gets another value

    MESHAX_INLINE ~stop();
  };

  move_trail() = default;
  move_trail(move_trail&& from) noexcept {
    if (from.stop_) succeed(from);
  }
  move_trail& operator=(move_trail&& /*from*/) noexcept {
    if (stop_) stop_->next = nullptr;
    return *this;
  }
  ~move_trail() {
    if (stop_) stop_->here = nullptr;
  }

  MESHAX_INLINE std::shared_ptr<const stop> start() const;

  /// The first variable on the trail that is still alive, or null.
  static MESHAX_INLINE const move_trail* end_of(const stop* from);

 private:
  /// Threads may share a constant object.
  MESHAX_DETAIL_SHARED_STATE static std::mutex& starting() {
    static std::mutex mutex;
    return mutex;
  }

  MESHAX_INLINE void succeed(const move_trail& from) noexcept;

  mutable std::shared_ptr<stop> stop_;
};

/// Refers to a variable for as long as it lives, whatever is swapped or assigned. If the variable is destroyed after
/// another was constructed from its value, it refers to that one.
template <class T>
class following_ref {
 public:
  /// `trail` is a member of the object that `target` is, or is a member of.
  following_ref(const T& target, const move_trail& trail)
      : start_(trail.start()),
        offset_(reinterpret_cast<const std::byte*>(&target) - reinterpret_cast<const std::byte*>(&trail)) {}

  /// Null if the value was destroyed.
  const T* get() const {
    const move_trail* trail = move_trail::end_of(start_.get());
    return trail ? reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(trail) + offset_) : nullptr;
  }

 private:
  std::shared_ptr<const move_trail::stop> start_;
  std::ptrdiff_t offset_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/core/impl/move_trail.ipp>
#endif

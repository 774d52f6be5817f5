#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include <meshax/lookup/served_batch.hpp>

namespace meshax::detail {

/// The keys that a table must not evict: those of the batches that were looked up, and still await their push.
class held_batches {
 public:
  struct batch {
    std::weak_ptr<char> lease;
    buffer keys;
    index_t count = 0;
    std::uint64_t protected_in = 0;  // the latest call that has dated its keys
  };

  /// Copies the batch's keys, unless it is held already. The result is valid until the next call.
  MESHAX_INLINE const batch& hold(const served_batch& served);

  MESHAX_INLINE bool holds(const served_batch& served) const;

  MESHAX_INLINE void release(const batch_lease& lease);

  /// A bound on the distinct keys.
  MESHAX_INLINE index_t key_count() const;

  /// The call at `time` has dated all of this batch's keys itself.
  MESHAX_INLINE void note_protected(const served_batch& served, std::uint64_t time);

  /// Visits each batch once in the call at `time`.
  template <class F>
  void for_each_unprotected(std::uint64_t time, const F& f) {
    for (batch& each : batches_) {
      if (!each.lease.expired() && std::exchange(each.protected_in, time) != time) f(each);
    }
  }

 private:
  template <class F>
  void for_each(const F& f) const {
    for (const batch& each : batches_) {
      if (!each.lease.expired()) f(each);
    }
  }

  std::vector<batch> batches_;  // one that has expired keeps its memory for the next
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/table/impl/held_batches.ipp>
#endif

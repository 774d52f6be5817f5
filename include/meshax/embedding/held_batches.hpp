#pragma once

#include <memory>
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
  };

  /// Copies the batch's keys, unless it is held already. The result is valid until the next call.
  MESHAX_INLINE const batch& hold(const served_batch& served);

  MESHAX_INLINE bool holds(const served_batch& served) const;

  MESHAX_INLINE void release(const batch_lease& lease);

  /// A bound on the distinct keys.
  MESHAX_INLINE index_t key_count() const;

  template <class F>
  void for_each(const F& f) const {
    for (const batch& each : batches_) {
      if (!each.lease.expired()) f(each);
    }
  }

 private:
  std::vector<batch> batches_;  // one that has expired keeps its memory for the next
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/impl/held_batches.ipp>
#endif

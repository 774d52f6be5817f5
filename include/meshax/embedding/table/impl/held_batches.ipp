#pragma once

#include <meshax/embedding/table/held_batches.hpp>

namespace meshax::detail {

const held_batches::batch& held_batches::hold(const served_batch& served) {
  batch* spare = nullptr;
  for (batch& each : batches_) {
    if (each.lease.lock() == served.lease()) return each;
    if (each.lease.expired()) spare = &each;
  }
  if (spare == nullptr) spare = &batches_.emplace_back(batch{{}, buffer(served.ring.device->backend())});
  spare->count = served.key_count();
  served.copy_keys(spare->keys.reserve<std::byte>(spare->count * served.ring.key_bytes));
  spare->lease = served.lease();
  spare->protected_in = 0;
  return *spare;
}

bool held_batches::holds(const served_batch& served) const {
  bool found = false;
  for_each([&](const batch& each) { found = found || each.lease.lock() == served.routing.lease; });
  return found;
}

void held_batches::note_protected(const served_batch& served, std::uint64_t time) {
  for (batch& each : batches_) {
    if (each.lease.lock() == served.lease()) each.protected_in = time;
  }
}

void held_batches::release(const batch_lease& lease) {
  for (batch& each : batches_) {
    if (each.lease.lock() == lease) each.lease.reset();
  }
}

index_t held_batches::key_count() const {
  index_t count = 0;
  for_each([&](const batch& each) { count += each.count; });
  return count;
}

}  // namespace meshax::detail

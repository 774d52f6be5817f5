#pragma once

#include <meshax/lookup/served_batch.hpp>

namespace meshax::detail {

void served_batch::copy_keys(std::byte* to) const {
  link->join(keys_posted);
  device_backend& backend = *ring.device->backend();
  const interval own = routing.wanted[ring.group.me];
  const index_t own_bytes = own.size() * ring.key_bytes;
  if (own_bytes > 0) backend.copy_bytes(to, routing.keys.data() + own.start * ring.key_bytes, own_bytes);
  if (routing.asked.total() > 0)
    backend.copy_bytes(to + own_bytes, ring.asked_keys.data() + own_bytes, routing.asked.total() * ring.key_bytes);
}

const batch_lease& served_batch::lease() const {
  if (routing.lease == nullptr) routing.lease = std::make_shared<char>();
  return routing.lease;
}

}  // namespace meshax::detail

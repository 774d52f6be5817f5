#pragma once

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

ring_state::ring_state(std::shared_ptr<cluster> all, device_context& on, device_group along, const ring_options& given,
                       std::string_view type, std::size_t key_size, std::size_t row_size)
    : devices(std::move(all)),
      device(&on),
      group(std::move(along)),
      members(group.fingerprint()),
      options(resolve(given, row_size, on.backend()->on_host(), group.size())),
      op{"ring_lookup", type},
      arguments(fingerprint(options.chunk_rows, options.peers_per_step, key_size, row_size)),
      key_bytes(static_cast<index_t>(key_size)),
      row_bytes(static_cast<index_t>(row_size)),
      counts(on, group),
      table(on.backend()),
      scratch(on.backend()),
      asked_keys(on.backend()),
      staging(on.backend()),
      fetched(on.backend()),
      grouping(on.backend()),
      merging(on.backend()),
      latest(on.backend()) {
  transfers.reserve(4 * group.members.size());
}

ring_state::ring_state(ring_state&& other) noexcept = default;
ring_state& ring_state::operator=(ring_state&& other) noexcept = default;
ring_state::~ring_state() = default;

}  // namespace meshax::detail

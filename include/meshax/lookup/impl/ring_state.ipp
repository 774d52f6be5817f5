#pragma once

#include <algorithm>
#include <functional>

#include <meshax/lookup/ring_state.hpp>

namespace meshax::detail {

kept_entries& routing_state::entries_in(const std::shared_ptr<const void>& table, std::uint64_t order) const {
  kept_entries* spare = nullptr;
  for (kept_entries& each : kept) {
    if (each.order == order && each.table.lock() == table) return each;
    if (each.version == 0 || each.table.expired()) spare = &each;
  }
  if (spare == nullptr) spare = &kept.emplace_back(kept_entries{buffer(keys.backend())});
  spare->table = table;
  spare->order = order;
  spare->version = 0;
  return *spare;
}

std::size_t routing_state::bytes() const {
  std::size_t total = keys.bytes() + links.bytes() + heads.bytes() + starts.bytes();
  for (const kept_entries& each : kept) total += each.entries.bytes();
  return total;
}

/// `serial` stands in for bytes that cannot be compared.
inline std::uint64_t owners_fingerprint(const partitioner_facts& facts, const device_group& group,
                                        std::uint64_t serial) {
  // Two lambdas may have the same name, but not the same mark_stray.
  return fingerprint(reinterpret_cast<std::uintptr_t>(facts.mark_stray), facts.type, facts.bytes.value_or(serial),
                     group.size(), group.me) |
         1;
}

ring_state::ring_state(std::shared_ptr<cluster> all, device_context& on, device_group along, const ring_options& given,
                       std::string_view type, std::size_t key_size, std::size_t row_size,
                       const partitioner_facts& partitioner)
    : devices(std::move(all)),
      device(&on),
      group(std::move(along)),
      members(fingerprint(group.fingerprint(), partitioner.type)),
      options(resolve(given, row_size, on.backend()->on_host(), group.size())),
      op{.name = "ring_lookup", .type = type, .advice = ring_advice},
      kind(fingerprint(options.chunk_rows, options.peers_per_step, key_size, row_size, members,
                       std::hash<std::string_view>{}(type))),
      facts(partitioner),
      owners(owners_fingerprint(partitioner, group, ++notes_of(on).rings_made)),
      mark(std::make_shared<ring_mark>(ring_mark{kind})),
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
      partials(on.backend()),
      labels(on.backend()),
      arrival_order(on.backend()),
      stray(on.backend()),
      latest(on.backend()) {
  transfers.reserve(4 * group.members.size());
  std::erase_if(notes_of(on).rings, [](const std::weak_ptr<ring_mark>& other) { return other.expired(); });
  notes_of(on).rings.emplace_back(mark);
}

void ring_state::begin_call() {
  device->require_own("the ring");
  require(mark != nullptr, "the ring was moved from");
  index_t older = 0;
  for (const std::weak_ptr<ring_mark>& each : notes_of(*device).rings) {
    const std::shared_ptr<ring_mark> other = each.lock();
    if (other == mark) break;
    if (other != nullptr && other->kind == kind) ++older;
  }
  arguments = fingerprint(kind, older);
}

ring_state::ring_state(ring_state&& other) noexcept = default;
ring_state& ring_state::operator=(ring_state&& other) noexcept = default;
ring_state::~ring_state() = default;

}  // namespace meshax::detail

#pragma once

#include <algorithm>
#include <utility>

#include <meshax/checkpoint/key_ledger.hpp>
#include <meshax/checkpoint/staging.hpp>
#include <meshax/core/host_pages.hpp>

namespace meshax::detail {

inline constexpr std::size_t most_ledger_slots = std::size_t{1} << 32;

key_ledger::key_ledger(index_t expected)
    : seed_(fresh_token()), slots_(map(expected * bytes_a_key / sizeof(slot) + 16)) {}

std::uint64_t key_ledger::exchange(std::uint64_t key, std::uint64_t number) {
  const std::size_t at = slot_of(key);
  const std::uint64_t earlier = std::exchange(slots_[at], {key, number}).number;
  if (earlier != 0 && number == 0) {
    --size_;
    // The keys that follow may have passed this slot.
    for (std::size_t next = after(at); slots_[next].number != 0; next = after(next)) {
      const slot moved = std::exchange(slots_[next], {});
      slots_[slot_of(moved.key)] = moved;
    }
  } else if (earlier == 0 && number != 0 && ++size_ > slots_.size() / 8 * 7) {
    require(slots_.size() < most_ledger_slots, "a restore has brought one device more keys than any table holds");
    const std::span<slot> old = std::exchange(slots_, map(slots_.size() / 2 * 3));
    for (const slot& held : old) {
      if (held.number != 0) slots_[slot_of(held.key)] = held;
    }
    unmap(old);
  }
  return earlier;
}

std::span<key_ledger::slot> key_ledger::map(std::size_t slots) {
  slots = std::min(slots, most_ledger_slots);
  return {reinterpret_cast<slot*>(map_pages(slots * sizeof(slot))), slots};
}

void key_ledger::unmap(std::span<slot> slots) {
  unmap_pages(reinterpret_cast<std::byte*>(slots.data()), slots.size_bytes());
}

std::size_t key_ledger::slot_of(std::uint64_t key) const {
  std::size_t at = home(key);
  while (slots_[at].number != 0 && slots_[at].key != key) at = after(at);
  return at;
}

}  // namespace meshax::detail

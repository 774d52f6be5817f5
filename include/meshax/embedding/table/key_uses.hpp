#pragma once

// What a table that evicts or expires keys knows of each entry's use: the time, which counts calls, and maybe a tally.

#include <cstdint>

#include <cuda/atomic>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/segmented_rows.hpp>

namespace meshax::detail {

/// Every thread of a call makes the same tally from the old one and from the new, so it needs no atomic update.
struct key_tally {
  static constexpr std::uint64_t most_calls = 0xfff;
  static constexpr std::int64_t longest_life = std::int64_t{1} << 30;

  std::uint64_t bits;

  MESHAX_HOST_DEVICE static key_tally of(std::uint64_t calls, std::uint32_t era, std::uint64_t time,
                                         std::uint32_t step) {
    return {calls << 52 | std::uint64_t{era & 0xf} << 48 | (time & 0xffff) << 32 | step};
  }

  /// Halved for each era since. After a restore on other devices, the tally's era may be a little ahead.
  MESHAX_HOST_DEVICE std::uint64_t calls(std::uint32_t era) const {
    const std::uint64_t passed = (era - (bits >> 48)) & 0xf;
    return bits >> 52 >> (passed > 12 ? 0 : passed);
  }
  MESHAX_HOST_DEVICE bool has_counted(std::uint64_t time) const { return ((bits >> 32 ^ time) & 0xffff) == 0; }
  MESHAX_HOST_DEVICE std::int32_t steps_until(std::uint32_t step) const {
    return static_cast<std::int32_t>(step - static_cast<std::uint32_t>(bits));
  }
};

struct use_interval {
  std::uint64_t calls = 0;
  std::uint32_t steps = 0;
};

struct key_uses {
  using word = ::cuda::atomic_ref<std::uint64_t, ::cuda::thread_scope_device>;

  /// While it is set in its time, an entry is not evicted.
  static constexpr std::uint64_t spared_bit = std::uint64_t{1} << 63;

  segmented_rows rows;  // of no bytes if the table neither evicts nor expires
  std::uint64_t now;
  std::uint32_t step;
  std::uint32_t era;

  MESHAX_HOST_DEVICE bool exist() const { return rows.stride != 0; }
  MESHAX_HOST_DEVICE bool have_tallies() const { return rows.stride > index_t{sizeof(std::uint64_t)}; }

  /// The same some calls and steps later. The numbers wrap round.
  MESHAX_HOST_DEVICE key_uses later(use_interval by) const { return {rows, now + by.calls, step + by.steps, era}; }

  /// The time, and then the tally's bits.
  MESHAX_HOST_DEVICE std::uint64_t* words(id_index entry) const { return &rows.at<std::uint64_t>(entry); }

  MESHAX_HOST_DEVICE void start(id_index entry) const {
    if (exist()) words(entry)[0] = now;
    if (have_tallies()) words(entry)[1] = key_tally::of(1, era, now, step).bits;
  }

  /// A call counts once, however often it has the key.
  MESHAX_HOST_DEVICE void mark(id_index entry) const {
    if (!exist()) return;
    std::uint64_t* use = words(entry);
    word(use[0]).store(now, ::cuda::memory_order_relaxed);
    if (!have_tallies()) return;
    const key_tally old{word(use[1]).load(::cuda::memory_order_relaxed)};
    const std::uint64_t calls = old.calls(era);
    const bool counts = !old.has_counted(now) && calls < key_tally::most_calls;
    word(use[1]).store(key_tally::of(calls + (counts ? 1 : 0), era, now, step).bits, ::cuda::memory_order_relaxed);
  }

  /// The same for a view, whose `now` may be earlier than the key's last use.
  MESHAX_HOST_DEVICE void mark_late(id_index entry) const {
    if (exist() && word(words(entry)[0]).load(::cuda::memory_order_relaxed) < now) mark(entry);
  }
};

}  // namespace meshax::detail

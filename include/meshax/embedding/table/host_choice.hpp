#pragma once

// A CPU's choice of the keys that go.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include <meshax/embedding/table/removal.hpp>

namespace meshax::detail {

template <class Key>
class host_choice {
 public:
  /// Returns how many keys it has listed.
  id_index operator()(const removal<Key>& job, leaving_key* listed) {
    leaving_key* next = listed;
    for (index_t group = 0; group < job.window.groups; ++group) {
      const index_t free = rank_listed(job, job.window.is_whole() ? list_all(job) : list_group(job, group));
      next = pick(free, job.share(group, free), next);
    }
    return static_cast<id_index>(next - listed);
  }

 private:
  /// A rank takes 44 bits, and the first of those that break its ties follow.
  static constexpr int tie_bits = 20;

  struct ranked {
    std::uint64_t order;
    std::uint64_t key;
    id_index entry;
  };

  index_t list_all(const removal<Key>& job) {
    keys_.resize(greater(std::ssize(keys_), job.size));
    for (id_index entry = 0; entry < job.size; ++entry)
      keys_[entry] = {0, job.table.bits_of(job.table.key_at(entry)), entry};
    return job.size;
  }

  index_t list_group(const removal<Key>& job, index_t group) {
    const key_index index = job.table.index;
    ranked* keys = keys_.data();
    index_t room = std::ssize(keys_);
    index_t count = 0;
    for (index_t granule = 0; granule < job.window.granules; ++granule) {
      const auto later = static_cast<std::uint32_t>(job.window.first_hash(group, granule + 1));
      const index_page page = index.page_of(later);
      prefetch_bytes(page.slots + page.home(later), (page.size - page.home(later)) * index_t{sizeof(index_slot)});
      const std::uint64_t first = job.window.first_hash(group, granule);
      index.walk(first, first + job.window.granule_hashes(), 0, 1, [&](const index_slot& held, bool counts) {
        if (count == room) [[unlikely]] {
          keys_.resize(room = 2 * room + 1);
          keys = keys_.data();
        }
        keys[count].key = held.key;
        keys[count].entry = held.entry;
        count += counts ? 1 : 0;
      });
    }
    return count;
  }

  /// Keeps those that may go.
  index_t rank_listed(const removal<Key> job, index_t count) {
    constexpr index_t ahead = 48;
    ranked* keys = keys_.data();
    index_t free = 0;
    for (index_t i = -ahead; i < count; ++i) {
      if (i + ahead < count) __builtin_prefetch(job.table.uses.words(keys[i + ahead].entry));
      if (i < 0) continue;
      const std::uint64_t rank = job.rank(keys[i].entry);
      keys[free] = {rank << tie_bits | mix(keys[i].key) >> (64 - tie_bits), keys[i].key, keys[i].entry};
      free += rank != job.stays ? 1 : 0;
    }
    return free;
  }

  /// Lists the `wanted` lowest. Counting them into bins leaves few to compare, which would guess wrong half the time.
  leaving_key* pick(index_t count, index_t wanted, leaving_key* listed) {
    constexpr int bin_bits = 8;
    ranked* keys = keys_.data();
    while (wanted > 0 && wanted < count && count > 32) {
      std::uint64_t low = keys[0].order;
      std::uint64_t high = low;
      for (index_t i = 0; i < count; ++i) {
        low = std::min(low, keys[i].order);
        high = std::max(high, keys[i].order);
      }
      if (low == high) break;
      const int shift = std::max(0, static_cast<int>(std::bit_width(high - low)) - bin_bits);
      std::array<id_index, 1 << bin_bits> bins{};
      for (index_t i = 0; i < count; ++i) ++bins[(keys[i].order - low) >> shift];
      std::uint64_t last = 0;
      for (; bins[last] < wanted; ++last) wanted -= bins[last];
      index_t kept = 0;
      for (index_t i = 0; i < count; ++i) {
        const ranked key = keys[i];
        const std::uint64_t bin = (key.order - low) >> shift;
        *listed = {key.key, key.entry, 0};  // At least one more is wanted.
        listed += bin < last ? 1 : 0;
        keys[kept] = key;
        kept += bin == last ? 1 : 0;
      }
      count = kept;
    }
    std::nth_element(keys, keys + wanted, keys + count, [](const ranked& a, const ranked& b) {
      return a.order != b.order ? a.order < b.order : mix(a.key) < mix(b.key);
    });
    return std::transform(keys, keys + wanted, listed,
                          [](const ranked& key) { return leaving_key{key.key, key.entry, 0}; });
  }

  std::vector<ranked> keys_;
};

}  // namespace meshax::detail

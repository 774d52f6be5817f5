#pragma once

// Chooses the keys to evict or to expire, with work in proportion to their number.
//
// A hand goes round the hashes, and the lowest ranks among the keys that it passes go. Ties are broken by a hash of the
// key. So the choice depends neither on where the entries lie, nor on the size of the index, nor on the order in which
// a GPU's threads run.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <vector>

#include <meshax/embedding/table/table_arrays.hpp>
#include <meshax/primitives/scan.hpp>

namespace meshax::detail {

/// The keys to look at, in groups that each give up their own share. A group is some granules, which are ranges of
/// hashes. Those that follow each other lie far apart, so that the keys that go do not crowd another table's index.
struct key_window {
  static constexpr index_t group_keys = 2048;
  static constexpr index_t granule_keys = 64;  // to twice as many

  std::uint64_t hand = 0;  // the first granule
  index_t groups = 1;
  index_t granules = 0;  // in a group; none if the one group is the whole table
  int granule_bits = 0;

  /// For about `wanted` of `size` keys, or all of them if they are few.
  static key_window of(std::uint64_t hand, index_t wanted, index_t size) {
    if (size <= 2 * group_keys) return {hand};
    const int bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(size / granule_keys))) - 1;
    const key_window some{hand, ceil_div(wanted, group_keys), ceil_div(group_keys << bits, size), bits};
    return some.groups * some.granules < index_t{1} << bits ? some : key_window{hand};
  }

  MESHAX_HOST_DEVICE bool is_whole() const { return granules == 0; }
  std::uint64_t next_hand() const { return hand + groups * granules; }

  MESHAX_HOST_DEVICE std::uint64_t granule_hashes() const { return all_hashes >> granule_bits; }
  MESHAX_HOST_DEVICE std::uint64_t first_hash(index_t group, index_t granule) const {
    const std::uint64_t stride = (std::uint64_t{0x9e3779b9} >> (32 - granule_bits)) | 1;
    return (hand + group * granules + granule) * stride * granule_hashes() % all_hashes;
  }
};

/// One table's part in a removal.
template <class Key>
struct removal {
  static constexpr std::uint64_t stays = ~std::uint64_t{0};

  table_arrays<Key> table;
  index_t size;
  index_t quota;  // the most keys to choose
  key_window window{};
  std::int32_t life = 0;  // if not zero, only keys that have been idle for more steps may go
  id_index by_frequency = 0;

  // The remover fills these in.
  index_t first_group = 0;
  index_t first = 0;  // place in its list
  index_t found = 0;

  /// Ages past this are all the same.
  MESHAX_HOST_DEVICE std::uint64_t oldest() const { return table.uses.now < all_hashes ? table.uses.now : all_hashes; }
  MESHAX_HOST_DEVICE std::uint64_t rank_bound() const {
    return oldest() * (by_frequency == 0 ? 1 : key_tally::most_calls + 1);
  }

  MESHAX_HOST_DEVICE std::uint64_t rank(id_index entry) const {
    const key_uses& uses = table.uses;
    const std::uint64_t* use = uses.words(entry);
    if (use[0] >= uses.now || (life != 0 && key_tally{use[1]}.steps_until(uses.step) <= life)) return stays;
    const std::uint64_t age = uses.now - use[0];
    const std::uint64_t recency = age < oldest() ? oldest() - age : 0;
    return by_frequency == 0 ? recency : key_tally{use[1]}.calls(uses.era) * oldest() + recency;
  }

  /// How many of a group's `free` keys go. An eviction leaves the younger half, and if need be looks at all keys.
  MESHAX_HOST_DEVICE index_t share(index_t group, index_t free) const {
    const index_t even = quota / window.groups + (group < quota % window.groups ? 1 : 0);
    return lesser(even, life != 0 || window.is_whole() ? free : free / 2);
  }
};

/// A CPU's choice. Returns how many keys it has listed.
template <class Key>
class host_choice {
 public:
  id_index operator()(const removal<Key>& job, leaving_key* listed) {
    leaving_key* next = listed;
    for (index_t group = 0; group < job.window.groups; ++group) {
      const index_t count = job.window.is_whole() ? list_all(job) : list_group(job, group);
      const index_t free = rank_listed(job, count);
      const auto cut = keys_.begin() + job.share(group, free);
      std::nth_element(keys_.begin(), cut, keys_.begin() + free, [](const ranked& a, const ranked& b) {
        return a.rank != b.rank ? a.rank < b.rank : mix(a.key) < mix(b.key);
      });
      next = std::transform(keys_.begin(), cut, next,
                            [](const ranked& key) { return leaving_key{key.key, key.entry, 0}; });
    }
    return static_cast<id_index>(next - listed);
  }

 private:
  struct ranked {
    std::uint64_t rank;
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
    index_t count = 0;
    for (index_t granule = 0; granule < job.window.granules; ++granule) {
      const auto later = static_cast<std::uint32_t>(job.window.first_hash(group, granule + 1));
      const index_page page = index.page_of(later);
      prefetch_bytes(page.slots + page.home(later), (page.size - page.home(later)) * index_t{sizeof(index_slot)});
      const std::uint64_t first = job.window.first_hash(group, granule);
      index.walk(first, first + job.window.granule_hashes(), 0, 1, [&](const index_slot& held, bool counts) {
        if (count == std::ssize(keys_)) keys_.resize(2 * count + 1);
        keys_[count].key = held.key;
        keys_[count].entry = held.entry;
        count += counts ? 1 : 0;
      });
    }
    return count;
  }

  /// Keeps those that may go.
  index_t rank_listed(const removal<Key> job, index_t count) {
    constexpr index_t ahead = 32;
    ranked* keys = keys_.data();
    index_t free = 0;
    for (index_t i = -ahead; i < count; ++i) {
      if (i + ahead < count) __builtin_prefetch(job.table.uses.words(keys[i + ahead].entry));
      if (i < 0) continue;
      const std::uint64_t rank = job.rank(keys[i].entry);
      keys[free] = {rank, keys[i].key, keys[i].entry};
      free += rank != job.stays ? 1 : 0;
    }
    return free;
  }

  std::vector<ranked> keys_;
};

/// A GPU's choice. A block takes a group, and finds the last key to go by radix selection, first among the ranks and
/// then among the ties.
template <class Platform, class Key>
struct choose_keys_kernel {
  static constexpr int digit_bits = 8;
  static constexpr int bins = 1 << digit_bits;  // and threads

  /// The keys whose value, from `shift` up, is at most `prefix`.
  struct cut {
    std::uint64_t prefix;
    std::uint64_t tied_rank;  // `stays`, unless the value is the hash of the keys with this rank
    int shift;
    id_index left;  // to choose among those that equal the prefix
    bool is_exact;
  };
  struct shared_state {
    cut chosen;
    id_index free;
    id_index counts[bins];
  };

  const removal<Key>* jobs;
  index_t job_count;
  leaving_key* listed;
  id_index* found;  // for each job

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t number =
        first_where(1, job_count, [&](index_t j) { return jobs[j].first_group > thread.block_index(); }) - 1;
    const removal<Key>& job = jobs[number];
    const index_t group = thread.block_index() - job.first_group;
    const auto block = thread.block();
    shared_state& shared = *thread.template shared<shared_state>();

    cut at{0, job.stays, digit_bits, 0, false};
    while (job.rank_bound() >> at.shift != 0) at.shift += digit_bits;
    for (bool is_first = true;; is_first = false) {
      shared.counts[block.rank()] = 0;
      block.sync();
      for_each_free(job, group, block.rank(), [&](std::uint64_t key, id_index entry, std::uint64_t rank) {
        const bool among_ties = at.tied_rank != job.stays;
        const std::uint64_t value = among_ties ? mix(key) : rank;
        if (at.is_exact) {
          if (among_ties && rank != at.tied_rank ? rank < at.tied_rank : value >> at.shift <= at.prefix)
            listed[job.first + Platform::kernels::add(found[number], id_index{1})] = {key, entry, 0};
        } else if (const std::uint64_t digits = value >> (at.shift - digit_bits);
                   (!among_ties || rank == at.tied_rank) && digits >> digit_bits == at.prefix) {
          Platform::kernels::add_in_block(shared.counts[digits % bins], id_index{1});
        }
      });
      if (at.is_exact) return;
      block.sync();
      const id_index own = shared.counts[block.rank()];
      const id_index before = sum_before_thread<Platform>(block, own);
      if (is_first) {
        if (block.rank() == bins - 1) shared.free = before + own;
        block.sync();
        at.left = static_cast<id_index>(job.share(group, shared.free));
        if (at.left == 0) return;
      }
      if (before < at.left && at.left <= before + own) {
        shared.chosen = {at.prefix << digit_bits | block.rank(), at.tied_rank, at.shift - digit_bits, at.left - before,
                         at.left == before + own};
      }
      block.sync();
      at = shared.chosen;
      if (!at.is_exact && at.shift == 0) at = {0, at.prefix, 64, at.left, false};  // No two keys have one hash.
    }
  }

  template <class Visit>
  MESHAX_DEVICE static void for_each_free(const removal<Key>& job, index_t group, int thread, const Visit& visit) {
    const auto consider = [&](std::uint64_t key, id_index entry) {
      if (const std::uint64_t rank = job.rank(entry); rank != job.stays) visit(key, entry, rank);
    };
    for (index_t entry = thread; job.window.is_whole() && entry < job.size; entry += bins)
      consider(job.table.bits_of(job.table.key_at(static_cast<id_index>(entry))), static_cast<id_index>(entry));
    for (index_t granule = thread / warp_threads; granule < job.window.granules; granule += bins / warp_threads) {
      const std::uint64_t first = job.window.first_hash(group, granule);
      job.table.index.walk(first, first + job.window.granule_hashes(), thread % warp_threads, warp_threads,
                           [&](const index_slot& held, bool counts) {
                             if (counts) consider(held.key, held.entry);
                           });
    }
  }
};

}  // namespace meshax::detail

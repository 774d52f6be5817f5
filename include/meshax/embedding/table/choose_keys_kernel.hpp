#pragma once

#include <cstdint>

#include <meshax/embedding/table/removal.hpp>
#include <meshax/primitives/scan.hpp>

namespace meshax::detail {

/// A GPU's choice of the keys that go. A block takes a group, and finds the last key to go by radix selection, first
/// among the ranks and then among the ties.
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

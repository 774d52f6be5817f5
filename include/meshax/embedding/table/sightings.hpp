#pragma once

// Admission: counts, in fixed memory, the calls that have brought each key without a row.
//
// A key's cell is in a bucket of one cache line, and holds a date, the count and 32 more bits of its hash. A bucket
// keeps its greatest cells, so the keys seen longest ago are forgotten. That may delay a key, but never hastens one.

#include <cstdint>

#include <meshax/core/arithmetic.hpp>
#include <meshax/embedding/table/clocks.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// A call reads all its keys' next cells, then forgets all their old ones, and then remembers the new. The result
/// depends neither on repeats nor on the order of threads.
struct sighting_counts {
  static constexpr int most_needed = 255;

  std::uint64_t* cells;  // null if every key is admitted at once; zero if free
  std::uint32_t buckets;
  std::uint32_t needed;
  std::uint64_t date;

  MESHAX_HOST_DEVICE bool exist() const { return cells != nullptr; }

  MESHAX_HOST_DEVICE std::uint64_t next_cell(std::uint64_t key) const {
    const auto tag = static_cast<std::uint32_t>(hash_of(key));
    const std::uint64_t* bucket = bucket_of(key);
    std::uint64_t count = 0;
    for (int way = 0; way < bucket_cells; ++way)
      count |= static_cast<std::uint32_t>(bucket[way]) == tag ? count_in(bucket[way]) : 0;
    return date << 40 | (count < most_needed ? count + 1 : count) << 32 | tag;
  }

  MESHAX_HOST_DEVICE bool admits(std::uint64_t cell) const { return count_in(cell) >= needed; }

  template <class Platform>
  MESHAX_HOST_DEVICE void forget(std::uint64_t key, std::uint64_t cell) const {
    if (count_in(cell) == 1) return;
    std::uint64_t* bucket = bucket_of(key);
    for (int way = 0; way < bucket_cells; ++way) {
      const std::uint64_t held = step_atomics<Platform>::load(bucket[way]);
      if (static_cast<std::uint32_t>(held ^ cell) == 0)
        step_atomics<Platform>::compare_exchange(bucket[way], held, std::uint64_t{0});
    }
  }

  /// Each way keeps the greatest cell that reaches it, and passes the others on.
  template <class Platform>
  MESHAX_HOST_DEVICE void remember(std::uint64_t key, std::uint64_t cell) const {
    std::uint64_t* bucket = bucket_of(key);
    for (int way = 0; way < bucket_cells && cell != 0; ++way) {
      const std::uint64_t held = step_atomics<Platform>::raise(bucket[way], cell);
      cell = held == cell ? 0 : held < cell ? held : cell;
    }
  }

  upcoming cells_of(std::uint64_t key) const { return {bucket_of(key), bucket_cells * sizeof(std::uint64_t)}; }

 private:
  MESHAX_HOST_DEVICE static std::uint64_t count_in(std::uint64_t cell) { return cell >> 32 & most_needed; }
  MESHAX_HOST_DEVICE static std::uint64_t hash_of(std::uint64_t key) { return mix(key + 0x3c6ef372fe94f82aULL); }
  MESHAX_HOST_DEVICE std::uint64_t* bucket_of(std::uint64_t key) const {
    return cells + ((hash_of(key) >> 32) * buckets >> 32) * bucket_cells;
  }
};

/// What a call does with a key that the table lacks.
/// It is wide so that descriptors have no padding, since a GPU is sent them again whenever their bytes change.
enum class newcomer_rule : std::uint64_t {  // NOLINT(performance-enum-size)
  insert,
  count,   // and insert if it is due
  refuse,  // since its lookup has counted it
};

}  // namespace meshax::detail

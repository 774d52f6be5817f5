#pragma once

// Two batched lookups of one device's keys. Each really probes a hash table.

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include <meshax/meshax.hpp>

#include "workload.hpp"

namespace bench::lookup {

struct shards : meshax::axis<"shards", 2> {};
using mesh_type = meshax::mesh<meshax::cpu::platform, shards>;
using key_view = meshax::view<const std::int64_t, 1>;
using row_view = meshax::view<float, 2>;

struct slot {
  std::int64_t key;
  std::int64_t row;
};

/// Open addressing, half full. A batch lets it fetch slots and rows well before it needs them.
class probing_table {
 public:
  static constexpr int bits = 22;

  probing_table(slot* slots, const float* rows, int device, int devices) : slots_(slots), rows_(rows) {
    std::fill_n(slots, 1 << bits, slot{0, -1});
    for (std::int64_t key = device; key < all_keys; key += devices) slots[find(key)] = {key, key / devices};
  }

  void operator()(key_view keys, row_view out, meshax::cpu::stream /*stream*/) const {
    constexpr std::int64_t lag = 16;
    const std::int64_t count = keys.extent(0);
    const float* found[2 * lag];
    for (std::int64_t i = 0; i < count + 2 * lag; ++i) {
      if (i < count) {
        // A probe may run on into the next cache line.
        __builtin_prefetch(slots_ + home(keys(i)), 0, locality);
        __builtin_prefetch(slots_ + (home(keys(i)) + 2) % (1 << bits), 0, locality);
      }
      if (const std::int64_t k = i - lag; k >= 0 && k < count) {
        const float* row = found[k % (2 * lag)] = rows_ + slots_[find(keys(k))].row * width;
        for (std::int64_t j = 0; j < width; j += 16) __builtin_prefetch(row + j, 0, locality);
      }
      if (const std::int64_t k = i - 2 * lag; k >= 0) std::memcpy(&out(k, 0), found[k % (2 * lag)], row_bytes);
    }
  }

 private:
  // The non-temporal hint helps on AMD's cores, which alone have SSE4a. On Skylake it makes this 40% slower.
#ifdef __SSE4A__
  static constexpr int locality = 0;
#else
  static constexpr int locality = 3;
#endif

  static std::uint64_t home(std::int64_t key) {
    const std::uint64_t x = static_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15ULL;
    return (x ^ (x >> 32)) * 0xbf58476d1ce4e5b9ULL >> (64 - bits);
  }

  std::uint64_t find(std::int64_t key) const {
    std::uint64_t at = home(key);
    while (slots_[at].row >= 0 && slots_[at].key != key) at = (at + 1) % (1 << bits);
    return at;
  }

  slot* slots_;
  const float* rows_;
};

/// The memory of every device's probing_table.
class probing_tables {
 public:
  explicit probing_tables(const mesh_type& mesh)
      : slots_(meshax::empty<slot, meshax::spec<shards>>(mesh, {2 << probing_table::bits})),
        rows_(meshax::empty<float, meshax::spec<shards>>(mesh, {all_keys * width})) {}

  /// Fills one device's part.
  probing_table of(int device) {
    const auto rows = rows_.local_shard(device);
    fill_rows({rows.data_handle(), rows.size()}, device, 2);
    return {slots_.local_shard(device).data_handle(), rows.data_handle(), device, 2};
  }

 private:
  meshax::sharded_array<slot, meshax::spec<shards>, mesh_type> slots_;
  meshax::sharded_array<float, meshax::spec<shards>, mesh_type> rows_;
};

/// A plain map, asked for one key after another.
class abseil_table {
 public:
  abseil_table(int device, int devices) : rows_(all_keys / devices * width) {
    for (std::int64_t key = device; key < all_keys; key += devices) index_.emplace(key, key / devices);
    fill_rows(rows_, device, devices);
  }

  void operator()(key_view keys, row_view out, meshax::cpu::stream /*stream*/) const {
    for (std::int64_t i = 0; i < keys.extent(0); ++i)
      std::memcpy(&out(i, 0), &rows_[index_.find(keys(i))->second * width], row_bytes);
  }

 private:
  absl::flat_hash_map<std::int64_t, std::int64_t> index_;
  std::vector<float> rows_;
};

}  // namespace bench::lookup

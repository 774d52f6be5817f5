#pragma once

// Tables under an endless stream of new ids: one that grows, and capped ones that evict.

#include <absl/container/flat_hash_map.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <list>
#include <stdexcept>

#include <meshax/embedding.hpp>

#include "timing.hpp"

namespace bench::stream {

namespace mx = meshax;

inline constexpr mx::index_t batch_ids = 16384;
inline constexpr mx::index_t batches = mx::detail::ceil_div(100'000'000, batch_ids);
inline constexpr mx::index_t row_width = 16;
inline constexpr double payload_bytes = sizeof(std::int64_t) + 2 * row_width * sizeof(float);  // with Adagrad
inline constexpr double mebibyte = 1 << 20;

inline double resident_bytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

/// Zipf(1.05) over a billion ranks. Each rank gets a new id every 50 million draws, at a time of its own.
class drifting_ids {
 public:
  void fill(std::vector<std::int64_t>& ids) {
    constexpr double exponent = 1 - 1.05;
    constexpr std::uint64_t life = 50'000'000;
    const double range = std::pow(1e9, exponent) - 1;
    for (std::int64_t& id : ids) {
      const double uniform = static_cast<double>(mx::detail::mix(++drawn_) >> 11) * 0x1p-53;
      const auto rank = static_cast<std::uint64_t>(std::pow(1 + uniform * range, 1 / exponent));
      id = static_cast<std::int64_t>(mx::detail::fingerprint(rank, (drawn_ + mx::detail::mix(~rank) % life) / life));
    }
  }

 private:
  std::uint64_t drawn_ = 0;
};

/// As in a table, an id is a hit if it was there when its batch came.
inline double exact_lru_hit_rate(std::size_t capacity) {
  std::list<std::int64_t> order;
  absl::flat_hash_map<std::int64_t, std::list<std::int64_t>::iterator> places;
  std::vector<std::int64_t> ids(batch_ids);
  drifting_ids source;
  double hits = 0;
  for (mx::index_t b = 0; b < batches; ++b) {
    source.fill(ids);
    for (const std::int64_t id : ids) hits += places.contains(id) ? 1 : 0;
    for (const std::int64_t id : ids) {
      const auto [place, is_new] = places.try_emplace(id);
      is_new ? order.push_front(id) : order.splice(order.begin(), order, place->second);
      place->second = order.begin();
    }
    for (; order.size() > capacity; order.pop_back()) places.erase(order.back());
  }
  return hits / static_cast<double>(batches * batch_ids);
}

inline void report_slowest(const std::string& prefix, std::vector<double> times) {
  std::ranges::sort(times);
  report(prefix + "median_call_ms", median(times));
  report(prefix + "slowest_call_ms", times.back());
  report(prefix + "slowest_vs_median", times.back() / median(times));
}

/// Each batch is a find_or_insert, which is the call that grows and evicts, and an update with Adagrad.
template <class Device>
void measure_capped(Device& device, const std::string& prefix, mx::index_t keys) {
  constexpr double index_and_use_bytes = 40;
  const auto rows = mx::zeros<float>(device, batch_ids, row_width);
  std::vector<std::int64_t> ids(batch_ids);
  std::vector<double> lookups;
  std::vector<double> evicting;
  double milliseconds = 0;
  double when_full = 0;
  const double before = resident_bytes();
  {
    const auto max_bytes = static_cast<std::size_t>(static_cast<double>(keys) * (payload_bytes + index_and_use_bytes));
    auto table = mx::make_embedding_table<std::int64_t, float>(
        device, row_width, mx::adagrad{}, {.max_bytes = max_bytes, .when_full = mx::full_policy::evict});
    drifting_ids source;
    for (mx::index_t b = 0; b < batches; ++b) {
      source.fill(ids);
      milliseconds += lookups.emplace_back(milliseconds_of([&] { table.find_or_insert(ids, mx::into(rows)); }));
      milliseconds += milliseconds_of([&] { table.update(ids, rows); });
      if (table.evicted() != 0) evicting.push_back(lookups.back());
      if (when_full == 0 && table.evicted() != 0) when_full = resident_bytes() - before;
    }
    const mx::table_statistics counted = table.statistics();
    if (table.size() != keys || counted.evictions == 0) throw std::runtime_error("the stream did not fill the table");
    report(prefix + "million_ids_a_second", static_cast<double>(batches * batch_ids) / milliseconds / 1e3);
    report_slowest(prefix, lookups);
    report_slowest(prefix + "evicting_", evicting);
    report(prefix + "hit_rate", static_cast<double>(counted.hits) / static_cast<double>(counted.hits + counted.misses));
    report(prefix + "max_mib", static_cast<double>(max_bytes) / mebibyte);
    report(prefix + "resident_when_full_mib", when_full / mebibyte);
    report(prefix + "resident_at_end_mib", (resident_bytes() - before) / mebibyte);
  }
  report(prefix + "resident_when_destroyed_mib", (resident_bytes() - before) / mebibyte);
}

/// Every id is new. The bound is 1.1 times the keys, rows and state, plus 56 bytes a key and 64 MiB.
template <class Device>
void measure_growth(Device& device, mx::index_t keys) {
  const auto rows = mx::zeros<float>(device, batch_ids, row_width);
  std::vector<std::int64_t> ids(batch_ids);
  std::vector<double> times;
  double worst = 0;
  const double before = resident_bytes();
  auto table = mx::make_embedding_table<std::int64_t, float>(device, row_width, mx::adagrad{});
  for (std::uint64_t drawn = 0; table.size() < keys;) {
    for (std::int64_t& id : ids) id = static_cast<std::int64_t>(mx::detail::mix(++drawn));
    times.push_back(milliseconds_of([&] { table.find_or_insert(ids, mx::into(rows)); }));
    const double bound = static_cast<double>(table.size()) * (1.1 * payload_bytes + 56) + 64 * mebibyte;
    worst = std::max(worst, (resident_bytes() - before) / bound);
  }
  report_slowest("growth_", times);
  report("growth_resident_vs_bound", worst);
}

template <class Device>
void measure(Device& device) {
  measure_growth(device, 20'000'000);
  measure_capped(device, "stream_1m_", 1'000'000);
  measure_capped(device, "stream_10m_", 10'000'000);
  // Last, since the heap keeps their memory.
  report("stream_1m_exact_lru_hit_rate", exact_lru_hit_rate(1'000'000));
  report("stream_10m_exact_lru_hit_rate", exact_lru_hit_rate(10'000'000));
}

}  // namespace bench::stream

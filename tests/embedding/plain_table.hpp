#pragma once

// A model of a table that evicts, expires and admits keys.

#include <algorithm>
#include <map>
#include <set>

#include "tables.hpp"

namespace test::streams {

using mx::index_t;
using table_type = mx::embedding_table<std::int64_t, float, platform>;
using layer_type = mx::embedding_collection<std::int64_t, float, line_mesh, mx::rowwise_adagrad>;

/// Options under which a table of one float holds `keys` keys, or any number. Its rows start at zero.
inline mx::table_options holding(std::size_t keys, mx::table_options options, std::size_t state_bytes = 0) {
  const bool tallies = options.expire_after != 0 || options.when_full == mx::full_policy::evict_least_frequent;
  const std::size_t use_bytes = tallies ? 16 : options.when_full == mx::full_policy::evict ? 8 : 0;
  options.admission_bytes = options.admit_after > 1 ? 1 << 18 : 0;
  options.max_bytes = keys == 0 ? 0 : keys * (44 + state_bytes + use_bytes) + options.admission_bytes;
  options.initial_range = 0;
  options.list_evicted = true;
  return options;
}

/// A table as the docs describe it. It is told which keys went, and checks that they were the right ones.
class plain_table {
 public:
  plain_table(const mx::table_options& options, std::size_t most) : options_(options), most_(most) {}

  struct entry {
    float value = 0;
    int time = 0;
    int calls = 0;
    int step = 0;
  };
  std::map<std::int64_t, entry> entries;
  mx::table_statistics counted;

  enum class call { find, insert, update, assign };

  void take(call kind, const key_list& keys, const key_list& went) {
    ++time_;
    const bool counts = kind == call::insert || (kind == call::update && looked_up_ == 0);
    looked_up_ = std::clamp(looked_up_ + (kind == call::insert ? 1 : kind == call::update ? -1 : 0), 0, 64);
    std::set<std::int64_t> added;
    for (const std::int64_t key : std::set(keys.begin(), keys.end())) {
      const auto repeats = static_cast<std::uint64_t>(std::ranges::count(keys, key));
      const bool has = entries.contains(key);
      if (kind == call::find || kind == call::insert) (has ? counted.hits : counted.misses) += repeats;
      if (has) entries[key] = {entries[key].value, time_, entries[key].calls + 1, step_};
      if (has || kind == call::find) continue;
      if (kind == call::assign || options_.admit_after == 1) {
        added.insert(key);
      } else if (counts && ++seen_[key] == options_.admit_after) {
        seen_.erase(key);
        added.insert(key);
      } else if (counts) {
        counted.refusals += repeats;
      }
    }
    const auto excess = static_cast<index_t>(most_ == 0 ? 0 : std::max(entries.size() + added.size(), most_) - most_);
    REQUIRE(std::ssize(went) >= excess);
    evict({went.begin(), went.begin() + excess});
    for (const std::int64_t key : added) entries[key] = {0, time_, 1, step_};
    counted.insertions += added.size();
    CHECK(key_list(went.begin() + excess, went.end()) == (kind == call::update ? end_step() : key_list{}));
  }

  floats rows_of(const key_list& keys) const {
    floats rows;
    for (const std::int64_t key : keys) rows.push_back(entries.contains(key) ? entries.at(key).value : 0);
    return rows;
  }

 private:
  void evict(const key_list& went) {
    const bool by_calls = options_.when_full == mx::full_policy::evict_least_frequent;
    const auto rank = [&](const entry& each) { return std::pair(by_calls ? each.calls : 0, each.time); };
    std::pair highest(0, 0);
    for (const std::int64_t key : went) {
      CHECK(entries.at(key).time < time_);
      highest = std::max(highest, rank(entries.at(key)));
      entries.erase(key);
    }
    CHECK(std::ranges::all_of(
        entries, [&](const auto& kept) { return kept.second.time == time_ || rank(kept.second) >= highest; }));
    counted.evictions += went.size();
    in_era_ += went.size();
    if (!by_calls || in_era_ < 8 * most_) return;
    in_era_ = 0;
    for (auto& [key, kept] : entries) kept.calls /= 2;
  }

  key_list end_step() {
    ++step_;
    key_list expired;
    for (const auto& [key, kept] : entries) {
      if (options_.expire_after != 0 && step_ - kept.step > options_.expire_after) expired.push_back(key);
    }
    for (const std::int64_t key : expired) entries.erase(key);
    counted.expirations += expired.size();
    return expired;
  }

  mx::table_options options_;
  std::size_t most_;
  std::map<std::int64_t, int> seen_;
  std::size_t in_era_ = 0;
  int time_ = 0;
  int step_ = 0;
  int looked_up_ = 0;
};

}  // namespace test::streams

#pragma once

// Chooses the keys to evict. They are ordered by their last use and then by their hash, so the choice depends neither
// on where the entries lie nor on the order in which a GPU's threads run.

#include <array>
#include <limits>
#include <numeric>

#include <meshax/embedding/table_arrays.hpp>
#include <meshax/runtime/buffer.hpp>
#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

inline constexpr std::uint64_t last_hash = std::numeric_limits<std::uint64_t>::max();

/// The times of use from `first` to `last`, or with `of_ties`, such hashes among the keys last used at `time`.
struct age_range {
  static constexpr std::size_t bins = 1024;

  std::uint64_t first;
  std::uint64_t last;
  bool of_ties = false;
  std::uint64_t time = 0;

  MESHAX_HOST_DEVICE std::uint64_t bin_width() const { return (last - first) / bins + 1; }
};

template <class Platform, class Key>
struct count_ages_step {
  table_arrays<Key> table;
  age_range range;
  id_index* counts;

  MESHAX_HOST_DEVICE void operator()(index_t entry) const {
    std::uint64_t value = table.last_use[entry];
    if (range.of_ties) {
      if (value != range.time) return;
      value = mix(static_cast<std::uint64_t>(table.keys[entry]));
    }
    if (value >= range.first && value <= range.last)
      step_atomics<Platform>::increment(counts[(value - range.first) / range.bin_width()]);
  }
};

/// Lists the keys last used before `time`, and those last used at it whose hash is at most `hash`.
template <class Platform, class Key>
struct pick_oldest_step {
  table_arrays<Key> table;
  std::uint64_t time;
  std::uint64_t hash;
  Key* picked;
  id_index* count;

  MESHAX_HOST_DEVICE void operator()(index_t entry) const {
    const std::uint64_t used = table.last_use[entry];
    if (used < time || (used == time && mix(static_cast<std::uint64_t>(table.keys[entry])) <= hash))
      picked[step_atomics<Platform>::increment(*count)] = table.keys[entry];
  }
};

/// A search among the keys last used before `table.now`. Each of its passes reads every entry, and blocks.
template <class Platform, class Key>
class oldest_keys {
 public:
  oldest_keys(device_context& device, const table_arrays<Key>& table, index_t size)
      : device_(device), table_(table), size_(size), tally_(device.backend(), sizeof(counts_)) {
    count_in({0, table.now - 1});
    available_ = std::accumulate(counts_.begin(), counts_.end(), index_t{0});
  }

  index_t available() const { return available_; }

  /// The `count` oldest, of which there must be that many, and at least one. Call it once.
  buffer pick(index_t count) {
    index_t left = count;
    std::uint64_t hash = last_hash;
    const bool ends_among_ties = !narrow(left);
    const std::uint64_t time = range_.last;
    if (ends_among_ties) {
      count_in({0, last_hash, true, time});
      narrow(left);  // No two keys have one hash.
      hash = range_.last;
    }
    buffer picked(device_.backend(), count * sizeof(Key));
    run(pick_oldest_step<Platform, Key>{table_, time, hash, picked.as<Key>(), tally_.as<id_index>()});
    return picked;
  }

 private:
  template <class Step>
  void run(const Step& step) {
    device_.backend()->fill(tally_.data(), 0, tally_.bytes());
    for_each_item<Platform>(*device_.backend(), size_, step);
  }

  void count_in(const age_range& range) {
    range_ = range;
    run(count_ages_step<Platform, Key>{table_, range, tally_.as<id_index>()});
    device_.download(as_bytes(counts_.data()), tally_.data(), sizeof(counts_));
  }

  /// Closes in on the range's `left`-th key, and takes the keys that it passes off `left`. It ends with true at a range
  /// that has just the keys left, or with false at one value that has more.
  bool narrow(index_t& left) {
    for (;; count_in(range_)) {
      const std::uint64_t width = range_.bin_width();
      std::size_t bin = 0;
      for (; counts_[bin] < left; ++bin) left -= counts_[bin];
      range_.first += bin * width;
      range_.last = range_.first + std::min(range_.last - range_.first, width - 1);
      if (counts_[bin] == left || width == 1) return counts_[bin] == left;
    }
  }

  device_context& device_;
  table_arrays<Key> table_;
  index_t size_;
  std::array<id_index, age_range::bins> counts_{};
  buffer tally_;
  age_range range_{};
  index_t available_ = 0;
};

}  // namespace meshax::detail

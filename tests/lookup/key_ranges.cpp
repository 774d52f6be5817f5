// A CPU finds repeated ids with a bitmap where they lie close together, and with a hash table where they do not.

#include <cstdint>
#include <limits>
#include <random>
#include <set>
#include <vector>

#include "support/lookup.hpp"

namespace test::key_ranges {

template <class Key, class T, class Partitioner>
class checker {
 public:
  /// Looks up `count` ids from `first` to `first + span`, with both ends among them. The upper one comes last.
  void operator()(Key first, std::uint64_t span, int count) {
    CAPTURE(sizeof(Key), first, span, count);
    const auto key_at = [first](std::uint64_t i) { return static_cast<Key>(static_cast<std::uint64_t>(first) + i); };
    std::vector<Key> list{first};
    while (std::ssize(list) < count - 1)
      list.push_back(random_() % 4 == 0 ? list[random_() % list.size()] : key_at(random_() % span));
    list.push_back(key_at(span));
    const std::vector ids(2, list);
    const auto before = mesh_.bytes_moved();
    const auto rows = mx::shard_map<ragged_rows>([&](auto& device, auto mine) {
      return mx::ring_lookup(rings_[device], mine, row_of_key{device.id()});
    })(deal(mesh_, ids));
    // Each distinct key crosses once, from the device that does not own it, and its row comes back.
    const std::set<Key> keys(list.begin(), list.end());
    CHECK(total(mesh_, mesh_.bytes_moved() - before) == keys.size() * (sizeof(Key) + 2 * sizeof(T)));
    CHECK((values_of(rows) == serial_lookup<T>(ids, 2, 2, Partitioner{})));
  }

 private:
  line_mesh mesh_ = line(2);
  mx::per_device<mx::ring<Key, T, platform, Partitioner>> rings_{
      mesh_, [](auto& device) { return mx::make_ring<Key, T, x>(device, 2, Partitioner{}); }};
  std::mt19937_64 random_{1};
};

template <class Key, class T, class Partitioner>
void check_ranges() {
  using limits = std::numeric_limits<Key>;
  checker<Key, T, Partitioner> check;
  for (const Key span : {1, 63, 64, 3199, 3200}) {  // 100 ids have a bitmap for 3,200 keys
    // The third start lies just below zero, and the last just below a carry out of the low half of a key.
    for (const Key first : {limits::min(), limits::max() - span, Key{-1}, (Key{1} << (4 * sizeof(Key))) - 1})
      check(first, span, 100);
  }
  check(0, 5000, 3000);
  // The hash table is sized for the batch before, and so gets crowded.
  check(limits::min(), static_cast<std::uint64_t>(limits::max()) * 2, 3000);
}

SUITE_CASE("ids are de-duplicated in any range of keys, however dense") {
  check_ranges<std::int64_t, std::uint32_t, mx::modulo_partitioner>();
  check_ranges<std::int32_t, std::uint8_t, mx::hash_partitioner>();
}

}  // namespace test::key_ranges

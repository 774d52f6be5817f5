#pragma once

#include <random>
#include <vector>

#include "support/machine.hpp"

namespace test {

using mx::index_t;

inline std::vector<int> random_ints(index_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() % 201) - 100;
  return values;
}

/// Memory on a mesh of one device, for maps that take views and a stream.
class one_device {
 public:
  using array = mx::sharded_array<int, mx::spec<mx::none>, line_mesh>;

  array put(const std::vector<int>& values) const { return mx::shard<mx::spec<mx::none>>(mesh_, values); }
  array blank(index_t count) const { return put(std::vector<int>(count, -1)); }
  static int* data(array& values) { return values.local_shard(0).data_handle(); }
  platform::stream stream() const { return mesh_.stream(0); }

 private:
  line_mesh mesh_ = line(1);
};

}  // namespace test

#pragma once

#include <cstdint>

#include "support/machine.hpp"

namespace test {

/// A partitioner with a setting, and with a member that changes its bytes and not its owners.
struct salted {
  std::uint64_t salt = 0;
  std::uint64_t label = 0;

  MESHAX_HOST_DEVICE int operator()(std::int64_t key, int devices) const {
    return mx::hash_partitioner{}(static_cast<std::uint64_t>(key) + (salt << 32), devices);
  }
};

}  // namespace test

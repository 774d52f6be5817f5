#pragma once

#include <meshax/core/error.hpp>
#include <meshax/random/key.hpp>

namespace meshax::random {

std::vector<prng_key> split(prng_key parent, index_t count) {
  detail::require(count >= 0, "split: ", count, " keys were asked for");
  std::vector<prng_key> keys(count);
  for (index_t i = 0; i < count; ++i) keys[i] = fold_in(parent, i);
  return keys;
}

}  // namespace meshax::random

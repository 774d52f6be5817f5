#pragma once

#include <string>

#include <meshax/embedding/sparse_optimizer.hpp>

namespace meshax::detail {

float checked_limit(std::string_view optimizer, std::string_view setting, double limit) {
  const bool positive = limit > 0;
  if (!positive)
    fail(optimizer, "::", setting, " is ", std::to_string(limit), "; it must be above zero, or infinite for no limit");
  return static_cast<float>(limit > std::numeric_limits<float>::max() ? no_limit : limit);
}

}  // namespace meshax::detail

#pragma once

#include <concepts>

#include <meshax/core/element_types.hpp>
#include <meshax/core/view.hpp>

namespace meshax::detail {

/// What a push or a pooled lookup can add up.
template <class T>
concept summand = std::same_as<T, float> || std::same_as<T, double> || short_float<T>;

/// Compiled and never called. The steps that convert rows are for both sides, where a host-only conversion would pass.
template <class T>
[[gnu::used]] MESHAX_DEVICE void convert_row_element_on_gpu(T& value) {
  value = static_cast<T>(static_cast<float>(value));
}

template <class Platform, class T>
constexpr bool check_summand() {
  static_assert(summand<T>, "meshax: rows that are summed must be float, double, half or bfloat16");
  if constexpr (!Platform::on_host && short_float<T>) {
    [[maybe_unused]] const auto compiled = &convert_row_element_on_gpu<T>;
  }
  return summand<T>;
}

}  // namespace meshax::detail

#pragma once

// A caller's optimiser with all that the concept offers: state for each element and for the row, a start for that
// state, and a rule that depends on the step.

#include <cmath>
#include <cstdint>
#include <string_view>

#include <meshax/embedding.hpp>

namespace test {

struct partial_adam {
  static constexpr std::string_view name = "partial_adam";
  static constexpr int element_state = 1;
  static constexpr int row_state = 1;

  struct step_rule {
    float rate;

    MESHAX_HOST_DEVICE float row_term(float /*weight*/, float gradient) const { return gradient * gradient; }
    MESHAX_HOST_DEVICE float row_factor(float mean, float* second) const {
      *second = 0.75F * *second + 0.25F * mean;
      return rate / sqrtf(*second);
    }
    MESHAX_HOST_DEVICE float operator()(float weight, float gradient, float* first, float factor) const {
      *first = 0.5F * *first + 0.5F * gradient;
      return weight - factor * *first;
    }
  };

  float learning_rate = 0.1F;

  float initial_state() const { return 0.125F; }
  step_rule rule(std::int64_t step) const { return {learning_rate / static_cast<float>(step)}; }
};

}  // namespace test

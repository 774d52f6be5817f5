#pragma once

#include <cmath>

#include <meshax/embedding/optimizers.hpp>

namespace meshax::detail {

void require_not_negative(std::string_view setting, double value) {
  if (!std::isfinite(value) || value < 0)
    fail(setting, " is ", std::to_string(value), "; it must be finite and not negative");
}

float checked_epsilon(std::string_view setting, double epsilon) {
  require_not_negative(setting, epsilon);
  require(static_cast<float>(epsilon) > 0, setting, " must be above zero, or a zero gradient would give NaN");
  return static_cast<float>(epsilon);
}

adagrad_rule rule_at(const adagrad& settings, std::int64_t /*step*/) {
  require_not_negative("adagrad::learning_rate", settings.learning_rate);
  require_not_negative("adagrad::initial_accumulator", settings.initial_accumulator);
  return {static_cast<float>(settings.learning_rate), checked_epsilon("adagrad::epsilon", settings.epsilon)};
}

adam_rule rule_at(const adam& settings, std::int64_t step) {
  require_not_negative("adam::learning_rate", settings.learning_rate);
  for (const double beta : {settings.beta1, settings.beta2}) {
    const bool in_range = beta >= 0 && beta < 1;
    if (!in_range) fail("adam: a beta is ", std::to_string(beta), "; it must be at least 0 and below 1");
  }
  const auto correction = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
  return {
      static_cast<float>(settings.learning_rate * std::sqrt(correction(settings.beta2)) / correction(settings.beta1)),
      static_cast<float>(1 - settings.beta1), static_cast<float>(1 - settings.beta2),
      checked_epsilon("adam::epsilon", settings.epsilon)};
}

}  // namespace meshax::detail

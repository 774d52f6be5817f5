#pragma once

#include <cmath>
#include <string>

#include <meshax/embedding/optimizers.hpp>

namespace meshax {
namespace detail {

void require_not_negative(std::string_view setting, double value) {
  if (!std::isfinite(value) || value < 0)
    fail(setting, " is ", std::to_string(value), "; it must be finite and not negative");
}

/// A collection checks each table's settings at every step, so the name is put together only for an error.
template <class Optimizer>
float checked_setting(std::string_view setting, double value) {
  if (!std::isfinite(value) || value < 0) require_not_negative(concat(Optimizer::name, "::", setting), value);
  return static_cast<float>(value);
}

template <class Optimizer>
float checked_rate(const Optimizer& settings) {
  return checked_setting<Optimizer>("learning_rate", settings.learning_rate);
}

template <class Optimizer>
float checked_epsilon(const Optimizer& settings) {
  const float epsilon = checked_setting<Optimizer>("epsilon", settings.epsilon);
  require(epsilon > 0, Optimizer::name, "::epsilon must be above zero, or a zero gradient would give NaN");
  return epsilon;
}

template <class Optimizer>
regularizer regularizer_of(const Optimizer& settings) {
  const float decay = checked_setting<Optimizer>("weight_decay", settings.weight_decay);
  const float limit = checked_limit(Optimizer::name, "max_summed_gradient", settings.max_summed_gradient);
  const bool active = decay > 0 || std::isfinite(limit);
  if (settings.decay == decay_mode::l2) return {active, limit, decay, 1};
  return {active, limit, 0, static_cast<float>(1 - settings.learning_rate * settings.weight_decay)};
}

}  // namespace detail

detail::sgd_rule sgd::rule() const { return {detail::checked_rate(*this), detail::regularizer_of(*this)}; }

detail::adagrad_rule adagrad::rule() const {
  detail::checked_setting<adagrad>("initial_accumulator", initial_accumulator);
  return {detail::checked_rate(*this), detail::checked_epsilon(*this), detail::regularizer_of(*this)};
}

detail::rowwise_adagrad_rule rowwise_adagrad::rule() const {
  detail::checked_setting<rowwise_adagrad>("initial_accumulator", initial_accumulator);
  return {detail::checked_rate(*this), detail::checked_epsilon(*this), detail::regularizer_of(*this)};
}

detail::adam_rule adam::rule(std::int64_t step) const {
  detail::checked_rate(*this);
  for (const double beta : {beta1, beta2}) {
    const bool in_range = beta >= 0 && beta < 1;
    if (!in_range) detail::fail("adam: a beta is ", std::to_string(beta), "; it must be at least 0 and below 1");
  }
  const auto correction = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
  return {static_cast<float>(learning_rate * std::sqrt(correction(beta2)) / correction(beta1)),
          static_cast<float>(1 - beta1), static_cast<float>(1 - beta2), detail::checked_epsilon(*this),
          detail::regularizer_of(*this)};
}

}  // namespace meshax

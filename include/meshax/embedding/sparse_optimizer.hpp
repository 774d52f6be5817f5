#pragma once

// What a table asks of an optimiser. docs/optimizers.md shows how to write one.

#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include <meshax/core/error.hpp>

namespace meshax {
namespace detail {

inline constexpr double no_limit = std::numeric_limits<double>::infinity();

template <class O>
concept has_name = requires {
  { O::name } -> std::convertible_to<std::string_view>;
};

template <class O>
concept has_state_sizes = requires {
  requires std::integral<decltype(O::element_state)> && std::integral<decltype(O::row_state)>;
  requires(O::element_state >= 0 && O::row_state >= 0);
};

/// Such an optimiser cannot go on from a checkpoint that lacks the count of steps.
template <class O>
concept counts_steps = requires(const O& settings, std::int64_t step) { settings.rule(step); };

template <class O>
concept has_rule = counts_steps<O> || requires(const O& settings) { settings.rule(); };

/// Steps count from 1. It throws if the settings are wrong, since callers may change them between steps.
template <has_rule O>
auto rule_at(const O& settings, [[maybe_unused]] std::int64_t step) {
  if constexpr (counts_steps<O>) {
    return settings.rule(step);
  } else {
    return settings.rule();
  }
}

template <class O>
using rule_of = decltype(rule_at(std::declval<const O&>(), 1));

template <class Rule>
concept element_rule = requires(const Rule& rule, float value, float* state) {
  { rule(value, value, state) } -> std::convertible_to<float>;
};

template <class Rule>
concept row_rule = requires(const Rule& rule, float value, float* state) {
  { rule.row_term(value, value) } -> std::convertible_to<float>;
  { rule.row_factor(value, state) } -> std::convertible_to<float>;
  { rule(value, value, state, value) } -> std::convertible_to<float>;
};

template <class O>
concept has_fitting_rule = row_rule<rule_of<O>> || (O::row_state == 0 && element_rule<rule_of<O>>);

}  // namespace detail

/// The settings of an optimiser that changes only the rows that have a gradient. It has:
///
///   static name                     which checkpoints record
///   static element_state, row_state the floats of state for each element of a row, and for the row as a whole
///   rule() or rule(step)            host code that gives one step's *rule*, a plain struct that devices call
///   initial_state()                 optional: what every float of a new row's state starts as, in place of zero
///   max_gradient                    optional: a bound on each element of a gradient, applied before any sum
///
/// `rule(weight, gradient, state)` advances one element's state, and returns its new weight. A rule for whole rows also
/// has `row_term(weight, gradient)`, and `row_factor(mean, row_state)`, which gets the mean of the row's terms. Its
/// result is a fourth argument to each element's call.
template <class O>
concept sparse_optimizer =
    std::copyable<O> && detail::has_name<O> && detail::has_state_sizes<O> && detail::has_rule<O> &&
    std::is_trivially_copyable_v<detail::rule_of<O>> && detail::has_fitting_rule<O>;

namespace detail {

/// sparse_optimizer, with a message for the first requirement that fails.
template <class O>
constexpr bool check_optimizer() {
  if constexpr (!std::copyable<O>) {
    static_assert(std::copyable<O>, "meshax: an optimiser must be copyable");
  } else if constexpr (!has_name<O>) {
    static_assert(has_name<O>, "meshax: an optimiser needs a static constexpr std::string_view name, for checkpoints");
  } else if constexpr (!has_state_sizes<O>) {
    static_assert(has_state_sizes<O>,
                  "meshax: an optimiser needs static constexpr int element_state and row_state, its floats of state "
                  "for each element and for each row; either may be 0");
  } else if constexpr (!has_rule<O>) {
    static_assert(has_rule<O>, "meshax: an optimiser needs a const member function rule() or rule(std::int64_t step)");
  } else if constexpr (!std::is_trivially_copyable_v<rule_of<O>>) {
    static_assert(std::is_trivially_copyable_v<rule_of<O>>,
                  "meshax: an optimiser's rule is copied to the device, so it must be trivially copyable");
  } else if constexpr (O::row_state == 0) {
    static_assert(has_fitting_rule<O>,
                  "meshax: an optimiser's rule needs float operator()(float weight, float gradient, float* state) "
                  "const, which returns the new weight");
  } else {
    static_assert(has_fitting_rule<O>,
                  "meshax: with row_state, an optimiser's rule needs the const members row_term(weight, gradient), "
                  "row_factor(mean, float* row_state) and operator()(weight, gradient, float* state, factor)");
  }
  return sparse_optimizer<O>;
}

/// A row's state is `element_state` runs of `width` floats, and then the row's own.
template <class O>
constexpr index_t state_width_of(index_t width) {
  return O::element_state * width + O::row_state;
}

template <class O>
float initial_state([[maybe_unused]] const O& settings) {
  if constexpr (requires { settings.initial_state(); }) {
    return static_cast<float>(settings.initial_state());
  } else {
    return 0;
  }
}

MESHAX_INLINE float checked_limit(std::string_view optimizer, std::string_view setting, double limit);

/// The bound on each element of the gradients that a caller gives, or infinity. Apply it with `clipped`.
template <class O>
float gradient_limit([[maybe_unused]] const O& settings) {
  if constexpr (requires { static_cast<double>(settings.max_gradient); }) {
    return checked_limit(O::name, "max_gradient", static_cast<double>(settings.max_gradient));
  } else {
    return static_cast<float>(no_limit);
  }
}

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/impl/sparse_optimizer.ipp>
#endif

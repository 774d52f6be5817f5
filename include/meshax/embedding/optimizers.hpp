#pragma once

// Sparse optimisers: a step changes only the rows that have a gradient. Formulas and defaults are PyTorch's.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <string_view>

#if defined(__SSE2__) && !defined(__CUDA_ARCH__)
#include <emmintrin.h>
#endif

#include <meshax/core/error.hpp>
#include <meshax/primitives/columns.hpp>

namespace meshax {

struct sgd {
  static constexpr std::string_view name = "sgd";
  static constexpr int state_rows = 0;

  double learning_rate = 0.001;
};

/// The state is each element's sum of squared gradients.
struct adagrad {
  static constexpr std::string_view name = "adagrad";
  static constexpr int state_rows = 1;

  double learning_rate = 0.01;
  double initial_accumulator = 0;
  double epsilon = 1e-10;
};

/// As torch.optim.SparseAdam. The state is the first moments, then the second.
struct adam {
  static constexpr std::string_view name = "adam";
  static constexpr int state_rows = 2;

  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

template <class O>
concept sparse_optimizer = std::same_as<O, sgd> || std::same_as<O, adagrad> || std::same_as<O, adam>;

namespace detail {

MESHAX_INLINE void require_not_negative(std::string_view setting, double value);

/// Compilers leave std::sqrt scalar, since it may set errno.
template <int N>
MESHAX_HOST_DEVICE columns<float, N> square_roots(columns<float, N> values) {
#if defined(__SSE2__) && !defined(__CUDA_ARCH__)
  if constexpr (N == 4) {
    _mm_store_ps(values.at, _mm_sqrt_ps(_mm_load_ps(values.at)));
    return values;
  }
#endif
  for (float& value : values.at) value = sqrtf(value);
  return values;
}

// A rule is an optimiser at one step. It advances the state of N columns, and returns what to subtract from them.

struct sgd_rule {
  float rate;

  template <int N>
  MESHAX_HOST_DEVICE columns<float, N> operator()(columns<float, N> g, float* /*state*/, index_t /*width*/) const {
    for (float& value : g.at) value *= rate;
    return g;
  }
};

struct adagrad_rule {
  float rate;
  float epsilon;

  template <int N>
  MESHAX_HOST_DEVICE columns<float, N> operator()(columns<float, N> g, float* state, index_t /*width*/) const {
    auto squares = columns<float, N>::load(state);
    for (int c = 0; c < N; ++c) squares.at[c] += g.at[c] * g.at[c];
    squares.store(state);
    const auto roots = square_roots(squares);
    for (int c = 0; c < N; ++c) g.at[c] = rate * (g.at[c] / (roots.at[c] + epsilon));
    return g;
  }
};

struct adam_rule {
  float rate;  // with both bias corrections
  float first_share;
  float second_share;
  float epsilon;

  template <int N>
  MESHAX_HOST_DEVICE columns<float, N> operator()(columns<float, N> g, float* state, index_t width) const {
    auto first = columns<float, N>::load(state);
    auto second = columns<float, N>::load(state + width);
    for (int c = 0; c < N; ++c) first.at[c] += first_share * (g.at[c] - first.at[c]);
    for (int c = 0; c < N; ++c) second.at[c] += second_share * (g.at[c] * g.at[c] - second.at[c]);
    first.store(state);
    second.store(state + width);
    const auto roots = square_roots(second);
    for (int c = 0; c < N; ++c) g.at[c] = rate * (first.at[c] / (roots.at[c] + epsilon));
    return g;
  }
};

// Steps count from 1. The settings are checked here, because callers may change them between steps.

inline sgd_rule rule_at(const sgd& settings, std::int64_t /*step*/) {
  require_not_negative("sgd::learning_rate", settings.learning_rate);
  return {static_cast<float>(settings.learning_rate)};
}

MESHAX_INLINE float checked_epsilon(std::string_view setting, double epsilon);
MESHAX_INLINE adagrad_rule rule_at(const adagrad& settings, std::int64_t step);
MESHAX_INLINE adam_rule rule_at(const adam& settings, std::int64_t step);

template <sparse_optimizer Optimizer>
float initial_state(const Optimizer& settings) {
  if constexpr (std::same_as<Optimizer, adagrad>) return static_cast<float>(settings.initial_accumulator);
  return 0;
}

}  // namespace detail
}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/impl/optimizers.ipp>
#endif

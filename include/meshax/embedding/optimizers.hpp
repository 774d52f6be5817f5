#pragma once

// The library's optimisers. Formulas and defaults are PyTorch's, and for row-wise Adagrad FBGEMM's. All have:
//
//   weight_decay, decay   applied to the rows that a step changes
//   max_gradient          clamps each element of the gradients that a caller gives, as in FBGEMM
//   max_summed_gradient   clamps each element of a key's sum, before weight decay, as torch's clip_grad_value_

#include <cstdint>
#include <string_view>

#include <meshax/embedding/sparse_optimizer.hpp>
#include <meshax/simd/math.hpp>

namespace meshax {

enum class decay_mode {
  l2,         // adds weight_decay * weight to the gradient
  decoupled,  // takes learning_rate * weight_decay * weight from the weight, as AdamW
};

namespace detail {

MESHAX_INLINE void require_not_negative(std::string_view setting, double value);

// At -O2, g++ would call a rule for every four elements rather than inline it.

/// What the rules share: the bound on a sum, and weight decay.
struct regularizer {
  bool active;
  float limit;
  float l2;
  float kept;

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void operator()(V& weight, V& gradient) const {
    if (!active) [[likely]]
      return;
    gradient = meshax::select(gradient > limit, limit, meshax::select(gradient < -limit, -limit, gradient));
    gradient += l2 * weight;
    weight = kept * weight;
  }
};

struct sgd_rule {
  static constexpr bool lanewise = true;

  float rate;
  regularizer regularize;

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE V operator()(V weight, V gradient, V* /*state*/) const {
    regularize(weight, gradient);
    return weight - rate * gradient;
  }
};

struct adagrad_rule {
  static constexpr bool lanewise = true;

  float rate;
  float epsilon;
  regularizer regularize;

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE V operator()(V weight, V gradient, V* state) const {
    regularize(weight, gradient);
    state[0] += gradient * gradient;
    return weight - rate * (gradient / (meshax::sqrt(state[0]) + epsilon));
  }
};

struct rowwise_adagrad_rule {
  static constexpr bool lanewise = true;

  float rate;
  float epsilon;
  regularizer regularize;

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE V row_term(V weight, V gradient) const {
    regularize(weight, gradient);
    return gradient * gradient;
  }

  MESHAX_HOST_DEVICE float row_factor(float mean, float* state) const {
    state[0] += mean;
    return rate / (meshax::sqrt(state[0]) + epsilon);
  }

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE V operator()(V weight, V gradient, V* /*state*/, float factor) const {
    regularize(weight, gradient);
    return weight - factor * gradient;
  }
};

struct adam_rule {
  static constexpr bool lanewise = true;

  float rate;  // with both bias corrections
  float first_share;
  float second_share;
  float epsilon;
  regularizer regularize;

  template <class V>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE V operator()(V weight, V gradient, V* state) const {
    regularize(weight, gradient);
    state[0] += first_share * (gradient - state[0]);
    state[1] += second_share * (gradient * gradient - state[1]);
    return weight - rate * (state[0] / (meshax::sqrt(state[1]) + epsilon));
  }
};

}  // namespace detail

struct sgd {
  static constexpr std::string_view name = "sgd";
  static constexpr int element_state = 0;
  static constexpr int row_state = 0;

  double learning_rate = 0.001;
  double weight_decay = 0;
  decay_mode decay = decay_mode::l2;
  double max_gradient = detail::no_limit;
  double max_summed_gradient = detail::no_limit;

  MESHAX_INLINE detail::sgd_rule rule() const;
};

/// The state is each element's sum of squared gradients.
struct adagrad {
  static constexpr std::string_view name = "adagrad";
  static constexpr int element_state = 1;
  static constexpr int row_state = 0;

  double learning_rate = 0.01;
  double initial_accumulator = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;
  decay_mode decay = decay_mode::l2;
  double max_gradient = detail::no_limit;
  double max_summed_gradient = detail::no_limit;

  double initial_state() const { return initial_accumulator; }
  MESHAX_INLINE detail::adagrad_rule rule() const;
};

/// As FBGEMM's EXACT_ROWWISE_ADAGRAD. The state is one float: the sum, over steps, of the row's mean squared gradient.
struct rowwise_adagrad {
  static constexpr std::string_view name = "rowwise_adagrad";
  static constexpr int element_state = 0;
  static constexpr int row_state = 1;

  double learning_rate = 0.01;
  double initial_accumulator = 0;
  double epsilon = 1e-8;
  double weight_decay = 0;
  decay_mode decay = decay_mode::l2;
  double max_gradient = detail::no_limit;
  double max_summed_gradient = detail::no_limit;

  double initial_state() const { return initial_accumulator; }
  MESHAX_INLINE detail::rowwise_adagrad_rule rule() const;
};

/// As torch.optim.SparseAdam, with the weight decay of FBGEMM's Adam. The state is the first moments, then the second.
struct adam {
  static constexpr std::string_view name = "adam";
  static constexpr int element_state = 2;
  static constexpr int row_state = 0;

  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  decay_mode decay = decay_mode::decoupled;
  double max_gradient = detail::no_limit;
  double max_summed_gradient = detail::no_limit;

  MESHAX_INLINE detail::adam_rule rule(std::int64_t step) const;
};

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/impl/optimizers.ipp>
#endif

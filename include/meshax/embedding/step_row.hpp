#pragma once

// An optimiser's step on one row, by a CPU thread or by a team of a GPU's lanes.

#include <cmath>
#include <cstdint>
#include <cstring>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/element_types.hpp>
#include <meshax/embedding/sparse_optimizer.hpp>
#include <meshax/primitives/columns.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/primitives/unroll.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax::detail {

/// One of the two 16-bit floats around `value`, with chances that make `value` the mean. `noise` has 16 random bits,
/// as many as a float has beyond a bfloat16.
template <short_float T>
MESHAX_HOST_DEVICE T round_stochastically(float value, std::uint32_t noise) {
  T rounded = static_cast<T>(value);
  const auto nearest = static_cast<float>(rounded);
  std::uint16_t bits = 0;
  memcpy(&bits, static_cast<const void*>(&rounded), sizeof(bits));
  const auto other_bits = static_cast<std::uint16_t>(bits + (fabsf(value) > fabsf(nearest) ? 1 : -1));
  memcpy(static_cast<void*>(&rounded), &other_bits, sizeof(bits));
  // This is zero or NaN if either neighbour is not finite, which keeps the nearest.
  const float chance = (value - nearest) / (static_cast<float>(rounded) - nearest);
  if (chance * 0x1p16F > static_cast<float>(noise) + 0.5F) bits = other_bits;
  memcpy(static_cast<void*>(&rounded), &bits, sizeof(bits));
  return rounded;
}

/// What rounds a key's row. `salt` is the fingerprint of the table's seed and its count of steps.
template <class T>
MESHAX_HOST_DEVICE std::uint64_t rounding_noise(std::uint64_t key, std::uint64_t salt) {
  return short_float<T> ? mix(mix(key) + salt) : 0;
}

/// Where a step finds a row. With N columns at a time, a GPU needs both pointers aligned to N of their elements.
template <class T>
struct stepped_row {
  T* weights;
  float* state;  // as state_width_of describes it
  index_t width;
  std::uint64_t noise;  // from rounding_noise
};

template <class Rule>
concept lanewise_rule = std::same_as<std::bool_constant<Rule::lanewise>, std::true_type>;

template <class Rule>
concept regularized_rule = requires(const Rule& rule) { rule.regularize.active; };

/// A rule's members, from a function for one side, where nvcc checks the call.
template <bool OnHost>
struct row_calls {
  template <class Rule, class V, class... Factor>
  [[gnu::always_inline]] static V step(const Rule& rule, V weight, V gradient, V* state, Factor... of_row) {
    return static_cast<V>(rule(weight, gradient, state, of_row...));
  }
  template <class Rule, class V>
  [[gnu::always_inline]] static V term(const Rule& rule, const V& weight, const V& gradient) {
    return static_cast<V>(rule.row_term(weight, gradient));
  }
  template <class Rule>
  static float factor(const Rule& rule, float mean, float* state) {
    return static_cast<float>(rule.row_factor(mean, state));
  }
};

template <>
struct row_calls<false> {
  template <class Rule, class... Factor>
  MESHAX_DEVICE static float step(const Rule& rule, float weight, float gradient, float* state, Factor... of_row) {
    return static_cast<float>(rule(weight, gradient, state, of_row...));
  }
  template <class Rule>
  MESHAX_DEVICE static float term(const Rule& rule, float weight, float gradient) {
    return static_cast<float>(rule.row_term(weight, gradient));
  }
  template <class Rule>
  MESHAX_DEVICE static float factor(const Rule& rule, float mean, float* state) {
    return static_cast<float>(rule.row_factor(mean, state));
  }
};

/// An optimiser at one step, N columns at a time. N divides the width, and is a power of two: at most 4 on a GPU.
/// It is trivially copyable. Put a host_call_scope around a CPU's loop over rows.
template <class Optimizer, bool OnHost>
struct row_stepper {
  using rule_type = rule_of<Optimizer>;

  /// Whether a step needs the whole row's gradient at once. If not, step_columns can take each part as it comes.
  static constexpr bool whole_rows = row_rule<rule_type>;

  rule_type rule;

  /// `gradient(j)` gives the summed gradient's `columns<float, N>` from column j on, and may be asked twice. Every
  /// member of the team makes the call: a solo_group, or a lane_group.
  template <int N, class Team, class T, class Gradient>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void step_row(const Team& team, const stepped_row<T>& row,
                                                          const Gradient& gradient) const {
    // The usual case gets a copy of the loop without this test, which -O2 would leave in it.
    if constexpr (OnHost && regularized_rule<rule_type>) {
      if (!rule.regularize.active) return walk_row<N>(team, row, gradient);
    }
    walk_row<N>(team, row, gradient);
  }

  /// The step for the columns from j on, whose weights the caller has loaded.
  template <class T, int N, class... Factor>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void step_columns(const stepped_row<T>& row, index_t j,
                                                              columns<T, N> weights, columns<float, N> gradient,
                                                              Factor... factor) const {
    if constexpr (N > widest) {
      step_columns(row, j, half_of<0>(weights), half_of<0>(gradient), factor...);
      step_columns(row, j + N / 2, half_of<1>(weights), half_of<1>(gradient), factor...);
    } else {
      step_part(row, j, weights, gradient, factor...);
    }
  }

 private:
  /// At -O2, a pack of several registers would live in memory.
  static constexpr int widest = OnHost ? MESHAX_SIMD_BYTES / int{sizeof(float)} : 4;

#ifdef __CUDA_ARCH__  // nvcc's pass for the GPU has no vector types
  static constexpr bool has_packs = false;
#else
  static constexpr bool has_packs = OnHost;
#endif

  template <int N>
  static constexpr bool in_packs = has_packs && N > 1 && lanewise_rule<rule_type>;

  template <class T, int N>
  MESHAX_HOST_DEVICE static columns<float, N> widened(const columns<T, N>& weights) {
    columns<float, N> values;
    for (int c = 0; c < N; ++c) values.at[c] = static_cast<float>(weights.at[c]);
    return values;
  }

  MESHAX_PICKS_SIDE
  template <int N, class Team, class T, class Gradient>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void walk_row(const Team& team, const stepped_row<T>& row,
                                                          const Gradient& gradient) const {
    const index_t first = index_t{team.rank()} * N;
    const index_t stride = index_t{team.size()} * N;
    if constexpr (whole_rows) {
      float total = sum_of_terms<N>(row, gradient, first, stride);
      total = reduce_over(team, total, sum_op{});
      float factor = 0;
      if (team.rank() == 0) {
        factor = row_calls<OnHost>::factor(rule, total / static_cast<float>(row.width),
                                           row.state + Optimizer::element_state * row.width);
      }
      factor = team.shuffle(factor, 0);
      for (index_t j = first; j < row.width; j += stride)
        step_columns(row, j, columns<T, N>::load(row.weights + j), gradient(j), factor);
    } else {
      for (index_t j = first; j < row.width; j += stride)
        step_columns(row, j, columns<T, N>::load(row.weights + j), gradient(j));
    }
  }

  template <int Which, class T, int N>
  MESHAX_HOST_DEVICE static columns<T, N / 2> half_of(const columns<T, N>& whole) {
    return columns<T, N / 2>::load(whole.at + index_t{Which} * (N / 2));
  }

  MESHAX_PICKS_SIDE
  template <class T, int N, class... Factor>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void step_part(const stepped_row<T>& row, index_t j, columns<T, N> weights,
                                                           columns<float, N> gradient, Factor... factor) const {
    constexpr int kept = Optimizer::element_state;
    constexpr int room = kept == 0 ? 1 : kept;
    columns<float, N> values = widened(weights);
    if constexpr (in_packs<N>) {
      using part = pack<float, N>;
      part state[room] = {};
      for (int s = 0; s < kept; ++s) state[s] = part::load(row.state + s * row.width + j);
      const part result =
          row_calls<OnHost>::step(rule, part::load(values.at), part::load(gradient.at), &state[0], factor...);
      result.store(values.at);
      for (int s = 0; s < kept; ++s) state[s].store(row.state + s * row.width + j);
    } else {
      columns<float, N> stored[room] = {};
      MESHAX_DETAIL_UNROLLED
      for (int s = 0; s < kept; ++s) stored[s] = columns<float, N>::load(row.state + s * row.width + j);
      MESHAX_DETAIL_UNROLLED
      for (int c = 0; c < N; ++c) {
        float state[room] = {};
        for (int s = 0; s < kept; ++s) state[s] = stored[s].at[c];
        values.at[c] = row_calls<OnHost>::step(rule, values.at[c], gradient.at[c], &state[0], factor...);
        for (int s = 0; s < kept; ++s) stored[s].at[c] = state[s];
      }
      MESHAX_DETAIL_UNROLLED
      for (int s = 0; s < kept; ++s) stored[s].store(row.state + s * row.width + j);
    }
    if constexpr (short_float<T>) {
      std::uint64_t noise = 0;
      for (int c = 0; c < N; ++c, noise >>= 16) {
        // Four columns share a hash, whatever N is.
        if (c % 4 == 0) noise = mix(row.noise + static_cast<std::uint64_t>((j + c) / 4)) >> (j % 4 * 16);
        weights.at[c] = round_stochastically<T>(values.at[c], static_cast<std::uint32_t>(noise & 0xffff));
      }
      weights.store(row.weights + j);
    } else {
      values.store(row.weights + j);
    }
  }

  template <int N, class T, class Gradient>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE float sum_of_terms(const stepped_row<T>& row, const Gradient& gradient,
                                                               index_t first, index_t stride) const {
    constexpr int lanes = N > widest ? widest : N;
    columns<float, lanes> sums{};
    if constexpr (in_packs<lanes>) {
      pack<float, lanes> total = 0.0F;  // Unlike columns, it stays in a register.
      for (index_t j = first; j < row.width; j += stride)
        add_terms(total, columns<T, N>::load(row.weights + j), gradient(j));
      total.store(sums.at);
    } else {
      for (index_t j = first; j < row.width; j += stride)
        add_terms(sums, columns<T, N>::load(row.weights + j), gradient(j));
    }
    return folded(sums);
  }

  MESHAX_PICKS_SIDE
  template <class Sums, class T, int N>
  [[gnu::always_inline]] MESHAX_HOST_DEVICE void add_terms(Sums& sums, columns<T, N> weights,
                                                           columns<float, N> gradient) const {
    if constexpr (N > widest) {
      add_terms(sums, half_of<0>(weights), half_of<0>(gradient));
      add_terms(sums, half_of<1>(weights), half_of<1>(gradient));
    } else if constexpr (in_packs<N>) {
      const columns<float, N> values = widened(weights);
      sums = sums + row_calls<OnHost>::term(rule, Sums::load(values.at), Sums::load(gradient.at));
    } else {
      for (int c = 0; c < N; ++c)
        sums.at[c] += row_calls<OnHost>::term(rule, static_cast<float>(weights.at[c]), gradient.at[c]);
    }
  }

  /// By halves, which keeps the chain of additions short.
  template <int N>
  MESHAX_HOST_DEVICE static float folded(const columns<float, N>& sums) {
    if constexpr (N == 1) {
      return sums.at[0];
    } else {
      columns<float, N / 2> halved;
      for (int c = 0; c < N / 2; ++c) halved.at[c] = sums.at[c] + sums.at[c + N / 2];
      return folded(halved);
    }
  }
};

}  // namespace meshax::detail

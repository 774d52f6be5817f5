#pragma once

// Matrix factorisation, as element functions that run on any device. A user's or an item's row is its factors and then
// its bias. The dense parameters are a weight for each factor and then a global bias.

#include <meshax/meshax.hpp>

namespace example::recommender {

namespace mx = meshax;

inline constexpr mx::index_t factors = 31;
inline constexpr mx::index_t width = factors + 1;

using row = mx::view<const float, 1>;
using out_row = mx::view<float, 1>;

struct rating_error {
  const float* dense;

  MESHAX_HOST_DEVICE float operator()(row user, row item, float value) const {
    float guess = dense[factors] + user(factors) + item(factors);
    for (mx::index_t j = 0; j < factors; ++j) guess += dense[j] * user(j) * item(j);
    return guess - value;
  }
};

/// The gradients of half the squared error plus weight decay. `shared` gets those of the dense parameters, and then the
/// squared error, so that one psum carries both.
struct rating_gradients {
  const float* dense;
  float decay;

  MESHAX_HOST_DEVICE void operator()(row user, row item, float value, out_row to_user, out_row to_item,
                                     out_row shared) const {
    const float error = rating_error{dense}(user, item, value);
    for (mx::index_t j = 0; j < factors; ++j) {
      to_user(j) = error * dense[j] * item(j) + decay * user(j);
      to_item(j) = error * dense[j] * user(j) + decay * item(j);
      shared(j) = error * user(j) * item(j);
    }
    to_user(factors) = error + decay * user(factors);
    to_item(factors) = error + decay * item(factors);
    shared(factors) = error;
    shared(width) = error * error;
  }
};

struct column_sum {
  template <class Column>
  MESHAX_HOST_DEVICE float operator()(Column column) const {
    float total = 0;
    for (mx::index_t i = 0; i < column.extent(0); ++i) total += column(i);
    return total;
  }
};

struct add_multiple {
  float factor;

  MESHAX_HOST_DEVICE void operator()(float amount, float& value) const { value += factor * amount; }
};

}  // namespace example::recommender

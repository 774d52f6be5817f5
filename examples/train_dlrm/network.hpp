#pragma once

// The dense half of a DLRM, as element functions that run on any device. One matrix has a row for each sample:
//
//   | the bottom layer's output | the embeddings | dot products of the vectors on the left | 1 |
//
// The top layers turn that into a logit. Each layer's input ends in a 1, so its last row of weights is its bias.

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include <meshax/meshax.hpp>

#include "../common/model_config.hpp"

namespace example::click_model {

namespace mx = meshax;

using row = mx::view<const float, 1>;
using out_row = mx::view<float, 1>;
using strided = cuda::std::mdspan<float, cuda::std::dextents<mx::index_t, 2>, cuda::std::layout_stride>;

inline strided matrix_at(float* first, mx::index_t rows, mx::index_t columns) {
  return {first, {strided::extents_type(rows, columns), cuda::std::array<mx::index_t, 2>{columns, 1}}};
}

inline strided transposed(const strided& m) {
  const cuda::std::array<mx::index_t, 2> strides{m.stride(1), m.stride(0)};
  return {m.data_handle(), {strided::extents_type(m.extent(1), m.extent(0)), strides}};
}

/// One row of a matrix product. A larger model would call cuBLAS, through `on_stream`.
struct row_times_matrix {
  template <class Group, class Row, class Matrix, class Out>
  MESHAX_HOST_DEVICE void operator()(Group group, Row a, Matrix b, Out out) const {
    for (mx::index_t j = group.rank(); j < out.extent(0); j += group.size()) out(j) = 0;
    for (mx::index_t k = 0; k < a.extent(0); ++k) {
      const float scale = a(k);
      if (scale == 0) continue;
      for (mx::index_t j = group.rank(); j < out.extent(0); j += group.size()) out(j) += scale * b(k, j);
    }
  }
};

template <class Device>
void multiply(const Device& device, const strided& a, const strided& b, const strided& out) {
  mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::cooperative(row_times_matrix{}))(a, b, mx::into(out), device.stream());
}

/// Two vectors of one width, by their first columns.
struct vector_pair {
  mx::index_t left;
  mx::index_t right;
  mx::index_t width;
};

/// The sizes of the layers, and where each one's weights start in the one array that holds them all.
struct network_shape {
  static constexpr mx::index_t hidden = 32;

  explicit network_shape(const model_config& config)
      : numbers(config.dense + 1), bottom(config.tables[config.features[0].table].width), embedded(bottom) {
    std::vector<mx::interval> vectors{{0, bottom}};
    for (const feature_line& feature : config.features) {
      const mx::index_t width = config.tables[feature.table].width;
      for (mx::index_t i = 0; i < (feature.kind == feature_kind::sequence ? feature.most_ids : 1); ++i) {
        for (const mx::interval& earlier : vectors) {
          if (earlier.size() == width) pairs.push_back({earlier.start, embedded, width});
        }
        vectors.push_back({embedded, embedded + width});
        embedded += width;
      }
    }
  }

  mx::index_t columns() const { return embedded + std::ssize(pairs) + 1; }
  mx::index_t parameters() const { return numbers * bottom + columns() * hidden + hidden + 1; }

  strided bottom_in(float* all) const { return matrix_at(all, numbers, bottom); }
  strided top_in(float* all) const { return matrix_at(all + numbers * bottom, columns(), hidden); }
  strided last_in(float* all) const { return matrix_at(all + parameters() - (hidden + 1), hidden + 1, 1); }

  std::vector<float> first_weights() const {
    std::vector<float> all(parameters());
    std::mt19937_64 random(2);
    for (const strided& layer : {bottom_in(all.data()), top_in(all.data()), last_in(all.data())}) {
      const double range = 1 / std::sqrt(static_cast<double>(layer.extent(0)));
      for (std::size_t i = 0; i < layer.size(); ++i)
        layer.data_handle()[i] = static_cast<float>(range * (std::ldexp(static_cast<double>(random() >> 11), -52) - 1));
    }
    return all;
  }

  mx::index_t numbers;   // the bottom layer's inputs
  mx::index_t bottom;    // its outputs, as wide as the first feature
  mx::index_t embedded;  // where the embeddings end
  std::vector<vector_pair> pairs;
};

/// Rectifies the bottom layer's output, and fills in the columns after the embeddings.
struct interact {
  mx::index_t bottom;
  mx::index_t embedded;
  mx::view<const vector_pair, 1> pairs;

  MESHAX_HOST_DEVICE void operator()(out_row x) const {
    for (mx::index_t j = 0; j < bottom; ++j) x(j) = mx::max(x(j), 0.0F);
    for (mx::index_t p = 0; p < pairs.extent(0); ++p) {
      const vector_pair pair = pairs(p);
      float dot = 0;
      for (mx::index_t j = 0; j < pair.width; ++j) dot += x(pair.left + j) * x(pair.right + j);
      x(embedded + p) = dot;
    }
    x(x.extent(0) - 1) = 1;
  }

  /// The way back.
  MESHAX_HOST_DEVICE void operator()(row x, out_row gradient) const {
    for (mx::index_t p = 0; p < pairs.extent(0); ++p) {
      const vector_pair pair = pairs(p);
      const float of_dot = gradient(embedded + p);
      for (mx::index_t j = 0; j < pair.width; ++j) {
        gradient(pair.left + j) += of_dot * x(pair.right + j);
        gradient(pair.right + j) += of_dot * x(pair.left + j);
      }
    }
    for (mx::index_t j = 0; j < bottom; ++j) gradient(j) = x(j) > 0 ? gradient(j) : 0;
  }
};

/// Rectifies the hidden layer, and applies the last one.
struct predict {
  const float* last;

  MESHAX_HOST_DEVICE void operator()(out_row hidden, float& logit) const {
    float sum = 0;
    for (mx::index_t j = 0; j < hidden.extent(0); ++j) {
      hidden(j) = j + 1 < hidden.extent(0) ? mx::max(hidden(j), 0.0F) : 1;
      sum += last[j] * hidden(j);
    }
    logit = sum;
  }
};

/// The gradients of the cross-entropy, times `share`.
struct loss_gradients {
  const float* last;
  float share;

  MESHAX_HOST_DEVICE void operator()(row hidden, float logit, float label, float& of_logit, out_row of_hidden) const {
    const float error = share * (1 / (1 + mx::exp(-logit)) - label);
    for (mx::index_t j = 0; j < of_hidden.extent(0); ++j) of_hidden(j) = hidden(j) > 0 ? error * last[j] : 0;
    of_logit = error;
  }
};

struct adagrad_step {
  float rate;

  MESHAX_HOST_DEVICE void operator()(float gradient, float& weight, float& squares) const {
    squares += gradient * gradient;
    weight -= rate * gradient / (mx::sqrt(squares) + 1e-4F);
  }
};

}  // namespace example::click_model

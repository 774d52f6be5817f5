#pragma once

// What jax.numpy gives the twins: arithmetic on one device's blocks. It knows nothing of devices, axes or layouts.

#include <cmath>

#include <boost/hana/define_struct.hpp>
#include <cuda/std/complex>
#include <cuda/std/utility>

#include <meshax/vmap.hpp>

namespace test::ports {

namespace mx = meshax;

// Of numbers

struct plus {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return a + b; }
};
struct times {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return a * b; }
};
struct over {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return a / b; }
};
struct scaled_difference {
  float factor;
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return factor * (a - b); }
};
struct descend {
  float rate;
  MESHAX_HOST_DEVICE float operator()(float weight, float gradient) const { return weight - rate * gradient; }
};
struct relu_of_sum {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return mx::max(a + b, 0.F); }
};
struct where_positive {
  MESHAX_HOST_DEVICE float operator()(float sign, float value) const { return sign > 0 ? value : 0; }
};
struct exp_of_difference {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return mx::exp(a - b); }
};
struct diffuse {
  MESHAX_HOST_DEVICE float operator()(float before, float here, float after) const {
    return here + 0.25F * (before - 2 * here + after);
  }
};
struct causal_score {
  MESHAX_HOST_DEVICE float operator()(float score, mx::index_t query, mx::index_t key) const {
    return key <= query ? score : -INFINITY;
  }
};

// Of rows

struct constant {
  float value;
  MESHAX_HOST_DEVICE float operator()(auto /*row*/) const { return value; }
};
struct dot {
  MESHAX_HOST_DEVICE float operator()(auto a, auto b) const {
    float total = 0;
    for (mx::index_t k = 0; k < a.extent(0); ++k) total += a(k) * b(k);
    return total;
  }
};
struct sum {
  MESHAX_HOST_DEVICE float operator()(auto row) const {
    float total = 0;
    for (mx::index_t k = 0; k < row.extent(0); ++k) total += row(k);
    return total;
  }
};
struct greatest {
  MESHAX_HOST_DEVICE float operator()(auto row, float least) const {
    for (mx::index_t k = 0; k < row.extent(0); ++k) least = mx::max(least, row(k));
    return least;
  }
};

/// The discrete Fourier transform of a line of `length` numbers, by Horner's rule.
struct fourier {
  using complex = cuda::std::complex<float>;
  complex root;

  explicit fourier(int length)
      : root(std::cos(6.2831853F / static_cast<float>(length)), -std::sin(6.2831853F / static_cast<float>(length))) {}

  static auto result(auto line) { return mx::result<complex>(line.extent(0)); }

  MESHAX_HOST_DEVICE void operator()(auto line, auto out) const {
    complex power = 1;
    for (mx::index_t k = 0; k < line.extent(0); ++k, power *= root) {
      complex total = 0;
      for (mx::index_t n = line.extent(0) - 1; n >= 0; --n) total = total * power + line(n);
      out(k) = total;
    }
  }
};

// Of structs

template <class T>
struct particle {
  BOOST_HANA_DEFINE_STRUCT(particle, (T, position), (T, velocity));
};
struct oscillate {
  MESHAX_HOST_DEVICE particle<float> operator()(auto old, float step) const {
    const float velocity = old.velocity - step * old.position;
    return {old.position + step * velocity, velocity};
  }
};

// Of random keys

struct normal_matrix {
  static auto result(auto /*key*/) { return mx::result<float>(4, 6); }
  MESHAX_HOST_DEVICE void operator()(mx::random::prng_key key, auto out) const {
    mx::random::normal(key, mx::into(out));
  }
};
struct drop_half {
  MESHAX_HOST_DEVICE float operator()(mx::random::prng_key key, mx::index_t i, float value) const {
    return mx::random::uniform(key, i) < 0.5F ? 2 * value : 0;
  }
};
struct walk {
  MESHAX_HOST_DEVICE auto operator()(mx::random::prng_key key, float position) const {
    const auto [next, used] = mx::random::split(key);
    return cuda::std::pair(next, position + mx::random::normal(used));
  }
};

// Of matrices

/// f(a, b, ...) for each element.
template <class First>
auto each(auto f, const First& first, const auto&... rest) {
  if constexpr (First::rank == 1) {
    return mx::vmap(f)(first, rest...);
  } else {
    return mx::vmap(mx::vmap(f))(first, rest...);
  }
}

/// f(a, b[:, None])
auto with_column(auto f, const auto& a, const auto& b) {
  return mx::vmap(mx::vmap<mx::in_axes<0, mx::broadcast>>(f))(a, b);
}

/// f(a, b[None, :])
auto with_row(auto f, const auto& a, const auto& b) {
  return mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::vmap(f))(a, b);
}

/// a @ b
inline const auto matmul = mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::vmap<mx::in_axes<mx::broadcast, 1>>(dot{}));

/// a.sum(0)
inline const auto column_sums = mx::vmap<mx::in_axes<1>>(sum{});

/// where(keys[None, :] <= queries[:, None], scores, -inf)
inline const auto causal =
    mx::vmap<mx::in_axes<0, 0, mx::broadcast>>(mx::vmap<mx::in_axes<0, mx::broadcast, 0>>(causal_score{}));

/// fft(a), along the last of three dimensions
auto fft(const auto& a) { return mx::vmap(mx::vmap(fourier(static_cast<int>(a.extent(-1)))))(a); }

}  // namespace test::ports

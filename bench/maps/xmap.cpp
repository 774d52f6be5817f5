// A softmax, a layer normalisation and a batch normalisation of 16384 x 256 floats on two CPU devices: with xmap, by
// hand with shard_map and vmap, and in JAX.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <functional>
#include <random>
#include <vector>

#include <meshax/meshax.hpp>

#include "jax_peer.hpp"

namespace mx = meshax;
using mx::index_t;

namespace {

struct data : mx::axis<"data"> {};
struct batch : mx::axis<"batch"> {};
struct feature : mx::axis<"feature"> {};

constexpr index_t rows = 16384;
constexpr index_t columns = 256;
constexpr float epsilon = 1e-5F;

using both = mx::named<batch, feature>;
using row = mx::view<const float, 1>;

/// One row at a time, so it stays in the cache and each exp is computed once.
struct softmax_row {
  template <class In, class Out>
  void operator()(In in, Out out) const {
    typename In::value_type most = in(0);
    for (index_t c = 1; c < in.extent(0); ++c) most = mx::max(most, in(c));
    typename In::value_type sum = 0;
    for (index_t c = 0; c < in.extent(0); ++c) {
      const auto power = mx::exp(in(c)-most);
      out(c) = power;
      sum += power;
    }
    const auto scale = 1 / sum;
    for (index_t c = 0; c < in.extent(0); ++c) out(c) *= scale;
  }
};

constexpr int lanes = 32;
using wide = mx::pack<float, lanes>;

template <class Op>
float fold(const wide& partial, Op op) {
  float values[lanes];
  partial.store(values);
  for (int half = lanes / 2; half > 0; half /= 2) {
    for (int l = 0; l < half; ++l) values[l] = op(values[l], values[l + half]);
  }
  return values[0];
}

/// The same with SIMD along the row, which takes partial results by hand. The length is a multiple of 32.
inline void softmax_along_row(row in, mx::view<float, 1> out) {
  wide most = in(0);
  for (index_t c = 0; c < in.extent(0); c += lanes) most = mx::max(most, wide::load(&in(c)));
  const float greatest = fold(most, [](float a, float b) { return mx::max(a, b); });
  wide sum = 0;
  for (index_t c = 0; c < in.extent(0); c += lanes) {
    const wide power = mx::exp(wide::load(&in(c)) - greatest);
    power.store(&out(c));
    sum += power;
  }
  const float scale = 1 / fold(sum, std::plus<>());
  for (index_t c = 0; c < in.extent(0); ++c) out(c) *= scale;
}

inline void layer_norm_along_row(row in, mx::view<float, 1> out) {
  const auto length = static_cast<float>(in.extent(0));
  wide sum = 0;
  for (index_t c = 0; c < in.extent(0); c += lanes) sum += wide::load(&in(c));
  const float mean = fold(sum, std::plus<>()) / length;
  wide squares = 0;
  for (index_t c = 0; c < in.extent(0); c += lanes) {
    const wide centred = wide::load(&in(c)) - mean;
    squares += centred * centred;
  }
  const float scale = 1 / std::sqrt(fold(squares, std::plus<>()) / length + epsilon);
  for (index_t c = 0; c < in.extent(0); c += lanes) ((wide::load(&in(c)) - mean) * scale).store(&out(c));
}

/// Adds up `f(value, column)` for each column over all rows and devices, reading the block once in memory order.
template <class Device, class Block, class F>
auto column_sums(const Device& device, const Block& block, F f) {
  const auto sums = mx::zeros<float>(device, columns);
  float* __restrict totals = sums.data();
  for (const float* values = block.data(); values != block.data() + block.size(); values += columns) {
    for (index_t c = 0; c < columns; ++c) totals[c] += f(values[c], c);
  }
  return mx::psum<data>(device, sums);
}

const auto batch_norm_by_hand = [](auto& device, auto in, auto out) {
  const auto sums = column_sums(device, in, [](float v, index_t /*c*/) { return v; });
  const auto mean = mx::vmap([](float sum) { return sum / rows; })(sums);
  const auto squares =
      column_sums(device, in, [m = mean.data()](float v, index_t c) { return (v - m[c]) * (v - m[c]); });
  const auto scale = mx::vmap([](float sum) { return 1 / std::sqrt(sum / rows + epsilon); })(squares);
  const auto normalise = mx::vmap([](float v, float m, float s) { return (v - m) * s; });
  mx::vmap<mx::in_axes<0, mx::broadcast, mx::broadcast>>(normalise)(in, mean, scale, mx::into(out));
};

// [softmax]
const auto softmax = [](auto x) {
  const auto powers = mx::exp(x - mx::pmax<feature>(x));
  return powers * (1 / mx::psum<feature>(powers));
};
// [softmax]

const auto layer_norm = [](auto x) {
  const auto centred = x - mx::pmean<feature>(x);
  return centred * (1 / mx::sqrt(mx::pmean<feature>(centred * centred) + epsilon));
};

const auto batch_norm = [](auto x) {
  const auto centred = x - mx::pmean<batch>(x);
  return centred * (1 / mx::sqrt(mx::pmean<batch>(centred * centred) + epsilon));
};

}  // namespace

int main() {
  auto jax = bench::jax_figures("xmap");
  std::vector<float> values(rows * columns);
  std::mt19937 random;
  for (float& value : values) value = std::generate_canonical<float, 24>(random) / 2;
  const auto mesh = mx::make_mesh<data>(mx::cpu::devices(2));
  const auto x = mx::shard<mx::spec<data, mx::none>>(mesh, mx::view<const float, 2>(values.data(), rows, columns));
  auto y = mx::empty<float, mx::spec<data, mx::none>>(mesh, {rows, columns});

  const auto compare = [&](const std::string& name, const std::string& rival, const auto& body, const auto& by_hand,
                           float slack = 1e-6F) {
    const std::function<void()> runners[] = {
        [&] { mx::xmap<mx::in_names<both>, mx::out_names<both>>(body)(x, mx::into(y)); },
        [&] { mx::shard_map(by_hand)(x, mx::into(y)); }};
    runners[0]();
    const auto expected = mx::to_host(y);
    runners[1]();
    const auto close = [=](float a, float b) { return std::abs(a - b) <= slack + 1e-4F * std::abs(b); };
    mx::detail::require(std::ranges::equal(mx::to_host(y), expected, close), "the versions of ", name, " disagree");
    std::vector<double> times[2];
    for (int round = 0; round < 201; ++round) {
      for (int i = 0; i < 2; ++i) times[i].push_back(bench::milliseconds_of(runners[i]));
    }
    const double ms = bench::median(times[0]);
    bench::report(name + "_vs_" + rival, ms / bench::median(times[1]));
    return ms;
  };
  const auto report = [&](const std::string& name, double ms) {
    bench::report(name + "_ms", ms);
    if (jax.contains(name)) bench::report(name + "_vs_jax", ms / jax[name]);
  };
  compare("softmax", "hand", softmax,
          [](auto& /*device*/, auto in, auto out) { mx::vmap(mx::lanewise<16>(softmax_row{}))(in, mx::into(out)); });
  report("softmax", compare("softmax", "one_pass", softmax, [](auto& /*device*/, auto in, auto out) {
           mx::vmap([](row from, mx::view<float, 1> to) { softmax_along_row(from, to); })(in, mx::into(out));
         }));
  const auto layer_norm_by_hand = [](auto& /*device*/, auto in, auto out) {
    mx::vmap([](row from, mx::view<float, 1> to) { layer_norm_along_row(from, to); })(in, mx::into(out));
  };
  report("layer_norm", compare("layer_norm", "one_pass", layer_norm, layer_norm_by_hand, 2e-6F));
  // By hand, the long sums drift.
  report("batch_norm", compare("batch_norm", "hand", batch_norm, batch_norm_by_hand, 2e-5F));
}

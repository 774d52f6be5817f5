// Causal attention over a sequence that is too long for one device. The queries stay where they are, and the keys and
// values travel round a ring. Each device folds one block of them into a running softmax while the next one arrives.

#include <cmath>
#include <iostream>
#include <tuple>

#include <meshax/meshax.hpp>

namespace mx = meshax;

struct sequence : mx::axis<"sequence"> {};
using by_position = mx::spec<sequence, mx::none>;
using matrix = mx::host_array<float, 2>;
constexpr int length = 32;
constexpr int width = 4;

// [softmax]
// A query's softmax so far: the greatest score, and the sum of exp(score - peak). Zeros mean that it has seen no key.
struct progress {
  float peak;
  float total;
};

// Folds the keys that a query may see into its average of their values.
struct attend {
  MESHAX_HOST_DEVICE void operator()(auto query, mx::index_t visible, auto keys, auto values, progress& state,
                                     auto out) const {
    for (mx::index_t j = 0; j < mx::min(visible, keys.extent(0)); ++j) {
      float score = 0;
      for (int d = 0; d < width; ++d) score += query(d) * keys(j, d) / mx::sqrt(float{width});
      const float peak = state.total == 0 ? score : mx::max(state.peak, score);
      const float before = state.total == 0 ? 0 : state.total * mx::exp(state.peak - peak);
      const float weight = mx::exp(score - peak);
      state = {peak, before + weight};
      for (int d = 0; d < width; ++d) out(d) = (before * out(d) + weight * values(j, d)) / state.total;
    }
  }
};
// [softmax]

matrix serial_attention(const matrix& q, const matrix& k, const matrix& v) {
  matrix out(length, width);
  for (int i = 0; i < length; ++i) {
    float total = 0;
    for (int j = 0; j <= i; ++j) {
      float score = 0;
      for (int d = 0; d < width; ++d) score += q(i, d) * k(j, d) / std::sqrt(float{width});
      total += std::exp(score);
      for (int d = 0; d < width; ++d) out(i, d) += std::exp(score) * v(j, d);
    }
    for (int d = 0; d < width; ++d) out(i, d) /= total;
  }
  return out;
}

bool run(const auto& devices) {
  const auto mesh = mx::make_mesh<sequence>(devices);
  const auto seeds = mx::random::split<3>(mx::random::key(0));
  const auto queries = mx::random::normal<float, by_position>(mesh, seeds[0], {length, width});
  const auto keys = mx::random::normal<float, by_position>(mesh, seeds[1], {length, width});
  const auto values = mx::random::normal<float, by_position>(mesh, seeds[2], {length, width});

  // [ring]
  const auto attention = mx::shard_map<by_position>([](auto& device, auto q, auto k, auto v) {
    const int size = mx::axis_size<sequence>(device);
    const int me = mx::axis_index<sequence>(device);
    const mx::index_t rows = q.extent(0);
    const auto state = mx::zeros<progress>(device, rows);
    auto out = mx::zeros_like(v);
    const auto fold = [&](int step) {
      // These keys come from `step` devices back. Those that have wrapped round lie in the future.
      if (step > me) return;
      const auto visible = mx::iota({step * rows + 1, (step + 1) * rows + 1});
      mx::vmap<mx::in_axes<0, 0, mx::broadcast, mx::broadcast>>(attend{})(q, visible, k, v, mx::into(state),
                                                                          mx::into(out));
    };
    for (int step = 0; step < size - 1; ++step) {
      auto next = mx::ppermute<sequence>(device, std::tuple(k, v), mx::shift{1}, mx::async);
      fold(step);
      std::tie(k, v) = next.wait();
    }
    fold(size - 1);
    return out;
  });
  const auto result = mx::to_host(attention(queries, keys, values));
  // [ring]

  // Each block of keys and values reaches each other device once, and no matrix of scores is ever stored.
  std::cout << "bytes moved: " << mesh.bytes_moved() << '\n';
  bool correct = mesh.bytes_moved() == sizeof(float) * 2 * length * width * (mesh.size() - 1);
  const matrix expected = serial_attention(mx::to_host(queries), mx::to_host(keys), mx::to_host(values));
  for (mx::index_t n = 0; n < result.size(); ++n) {
    correct = correct && std::abs(result.data()[n] - expected.data()[n]) < 1e-5F;
  }
  return correct;
}

int main() {
  const bool correct = mx::with_devices(4, [](const auto& devices) { return run(devices); });
  std::cout << (correct ? "correct\n" : "WRONG\n");
  return correct ? 0 : 1;
}

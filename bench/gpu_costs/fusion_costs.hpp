#pragma once

// The launches and bytes of xmap's softmax and layer normalisation on a simulated GPU. bench_gpu_costs prints them, and
// the GPU backend's tests hold them to one pass.

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>
#include <sim/control.hpp>

namespace bench::fusion {

namespace mx = meshax;
using mx::index_t;

struct data : mx::axis<"data"> {};
struct row : mx::axis<"row"> {};
struct column : mx::axis<"column"> {};

struct fused_costs {
  std::string name;
  std::int64_t launches = 0;
  double bytes_vs_least = 0;  ///< which is to read the input and write the output
};

/// Resets the simulator, and counts every case. Throws if a result is wrong or a rule is broken.
inline std::vector<fused_costs> count_fused() {
  const auto softmax = [](auto x) {
    const auto powers = mx::exp(x - mx::pmax<column>(x));
    return powers * (1 / mx::psum<column>(powers));
  };
  const auto layer_norm = [](auto x) {
    const auto centred = x - mx::pmean<column>(x);
    return centred / mx::sqrt(mx::pmean<column>(centred * centred));
  };

  sim::reset({.gpus = 1});
  const auto mesh = mx::make_mesh<data>(mx::gpu::devices(1));
  std::vector<fused_costs> all;
  for (const index_t width : {256, 8192}) {
    const index_t rows = (index_t{1} << 16) / width;
    std::vector<float> values(rows * width);
    for (index_t n = 0; n < rows * width; ++n) {
      const index_t row = n / width;
      values[n] = static_cast<float>(row + n % 2 * 2);
    }
    const auto in = mx::shard<mx::spec<data, mx::none>>(mesh, mx::view<const float, 2>(values.data(), rows, width));
    auto out = mx::empty<float, mx::spec<data, mx::none>>(mesh, {rows, width});

    const auto count = [&](const std::string& name, const auto& body, double even, double odd) {
      using both = mx::named<row, column>;
      sim::reset_counts();
      mx::xmap<mx::in_names<both>, mx::out_names<both>>(body)(in, mx::into(out));
      const sim::costs counted = sim::counts();
      const auto least = static_cast<double>(2 * values.size() * sizeof(float));
      all.push_back({mx::detail::concat(name, "_", width), counted.launches,
                     static_cast<double>(counted.bytes + counted.copied_bytes) / least});
      const std::vector<float> got = mx::to_host(out).to_vector();
      for (index_t n = 0; n < rows * width; ++n) {
        if (!(std::abs(got[n] / (n % 2 == 0 ? even : odd) - 1) < 1e-5)) throw mx::error(name + " gave a wrong result");
      }
      if (const auto broken = sim::violations(); !broken.empty()) throw mx::error(name + ": " + broken.front());
    };
    const double share = 2 / (static_cast<double>(width) * (1 + std::exp(2.0)));
    count("softmax", softmax, share, share * std::exp(2.0));
    count("layer_norm", layer_norm, -1, 1);
  }
  return all;
}

}  // namespace bench::fusion

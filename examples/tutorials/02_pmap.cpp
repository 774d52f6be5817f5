// pmap spreads a batch over devices. One key becomes 16, each key a random matrix, and each matrix its product with its
// own transpose. Unlike JAX's pmap, it takes more elements than there are devices, and nothing moves between them.

#include <cmath>
#include <iostream>

#include <meshax/meshax.hpp>

namespace mx = meshax;

struct data : mx::axis<"data"> {};

// [normal]
// A function whose result is a slice writes it into its last parameter. `result` says what to allocate for it.
struct normal_matrix {
  static auto result(auto /*key*/) { return mx::result<float>(100, 200); }

  MESHAX_HOST_DEVICE void operator()(mx::random::prng_key key, mx::view<float, 2> out) const {
    mx::random::normal(key, mx::into(out));
  }
};
// [normal]

struct dot {
  MESHAX_HOST_DEVICE float operator()(auto a, auto b) const {
    float sum = 0;
    for (mx::index_t k = 0; k < a.extent(0); ++k) sum += a(k) * b(k);
    return sum;
  }
};

bool run(const auto& devices) {
  // Each row of one matrix with each row of another, as in tutorial 1.
  const auto times_transposed = mx::vmap<mx::in_axes<0, mx::broadcast>>(mx::vmap<mx::in_axes<mx::broadcast, 0>>(dot{}));

  // [pmap]
  // Each device gets a block of ceil(batch / devices) elements, and the results stay there.
  const auto mesh = mx::make_mesh<data>(devices);
  const auto keys = mx::random::split(mx::random::key(0), 16);
  const auto matrices = mx::pmap<data>(mesh, normal_matrix{})(keys);                 // 16 x 100 x 200
  const auto products = mx::pmap<data>(mesh, times_transposed)(matrices, matrices);  // 16 x 100 x 100
  // [pmap]

  // A batch need not divide: 10 on 8 devices is 2, 2, 2, 2, 2, 0, 0, 0. Chunks limit what a device does at once.
  const auto one_by_one = mx::pmap<data>(mesh, normal_matrix{}, {.chunk_elements = 1});
  std::cout << "device 7 holds " << products.held_by(7, 0).size() << " products\n"
            << to_string(mx::explain(one_by_one, mx::random::split(keys[0], 10))) << '\n';
  bool correct = products.held_by(7, 0) == mx::interval{14, 16} && mesh.bytes_moved() == 0;

  // The host gets the same numbers from the same keys.
  const auto result = mx::to_host(products);
  const auto on_host = mx::vmap(normal_matrix{})(keys);
  const auto expected = mx::vmap(times_transposed)(on_host, on_host);
  for (mx::index_t n = 0; n < result.size(); ++n) {
    correct = correct && std::abs(result.data()[n] - expected.data()[n]) < 1e-3F;
  }
  return correct;
}

int main() {
  // with_devices gives 8 GPUs, which share cards if there are fewer, or 8 CPU threads if there is no GPU.
  const bool correct = mx::with_devices(8, [](const auto& devices) { return run(devices); });
  std::cout << (correct ? "correct\n" : "WRONG\n");
  return correct ? 0 : 1;
}

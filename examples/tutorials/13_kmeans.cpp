// k-means over named axes. The step reads like its formula and mentions no device: the points are sharded, so the sums
// over `point` cross the mesh, and the centres come back replicated.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include <meshax/meshax.hpp>

namespace mx = meshax;

struct data : mx::axis<"data"> {};
struct point : mx::axis<"point"> {};
struct cluster : mx::axis<"cluster"> {};
struct feature : mx::axis<"feature"> {};
using matrix = mx::host_array<float, 2>;
constexpr int count = 201;
constexpr int k = 4;
constexpr int steps = 4;

matrix serial_step(const matrix& x, matrix centres) {
  matrix sums(k, 2);
  std::vector<float> members(k);
  for (int i = 0; i < count; ++i) {
    const auto distance = [&](int c) { return std::hypot(x(i, 0) - centres(c, 0), x(i, 1) - centres(c, 1)); };
    int best = 0;
    for (int c = 1; c < k; ++c) best = distance(c) < distance(best) ? c : best;
    members[best] += 1;
    for (int f = 0; f < 2; ++f) sums(best, f) += x(i, f);
  }
  for (int c = 0; c < k; ++c) {
    for (int f = 0; f < 2 && members[c] > 0; ++f) centres(c, f) = sums(c, f) / members[c];
  }
  return centres;
}

bool run(const auto& devices) {
  // Three clouds. The fourth centre starts far from all of them, and never gets a point.
  matrix host(count, 2);
  std::mt19937 random(1);
  std::normal_distribution<float> noise;
  for (int n = 0; n < host.size(); ++n) host.data()[n] = static_cast<float>(n / 2 % 3 * 10) + noise(random);
  matrix expected(k, 2);
  std::ranges::copy(std::vector<float>{-4, 0, 8, 6, 14, 14, 90, 90}, expected.begin());

  const auto mesh = mx::make_mesh<data>(devices);
  const auto points = mx::shard<mx::spec<data, mx::none>>(mesh, host);
  auto centres = mx::shard<mx::spec<mx::none, mx::none>>(mesh, expected);

  // [step]
  using ins = mx::in_names<mx::named<point, feature>, mx::named<cluster, feature>>;
  const auto step = mx::xmap<ins, mx::out_names<mx::named<cluster, feature>>>([](auto x, auto centre) {
    const auto distance = mx::psum<feature>((x - centre) * (x - centre));
    const auto member = mx::cast<float>(mx::axis_index<cluster>(centre) == mx::argmin<cluster>(distance));
    const auto members = mx::psum<point>(member);
    return mx::select(members > 0, mx::psum<point>(member * x) / members, centre);
  });
  for (int s = 0; s < steps; ++s) centres = step(points, centres);
  // [step]

  for (int s = 0; s < steps; ++s) expected = serial_step(host, expected);
  const auto found = mx::to_host(centres);
  for (int c = 0; c < k; ++c) std::cout << "centre " << c << ": " << found(c, 0) << ", " << found(c, 1) << '\n';
  std::cout << "bytes moved: " << mesh.bytes_moved() << '\n';

  // The points stay where they are. In each step a device gets at most the others' sums and counts.
  const auto most = sizeof(float) * k * 3 * steps * mesh.size() * (mesh.size() - 1);
  return std::ranges::equal(found, expected, [](float a, float b) { return std::abs(a - b) < 1e-3F; }) &&
         mesh.bytes_moved() <= most;
}

int main() {
  const bool correct = mx::with_devices(4, [](const auto& devices) { return run(devices); });
  std::cout << (correct ? "correct\n" : "WRONG\n");
  return correct ? 0 : 1;
}

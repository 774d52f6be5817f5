// Random numbers in a file that is optimised as users are told to, where loops are vectorised and operations fused.

#include <vector>

#include <meshax/meshax.hpp>

#include "support/catch.hpp"

namespace mx = meshax;

namespace {

struct x : mx::axis<"x"> {};

template <class T>
std::vector<T> normals(int devices, mx::index_t columns) {
  const auto mesh = mx::make_mesh<x>(mx::cpu::devices(devices));
  const auto drawn =
      mx::random::normal<T, mx::spec<mx::none, x>>(mesh, mx::random::key(1), {64'000 / columns, columns});
  return mx::to_host(drawn).to_vector();
}

}  // namespace

TEST_CASE("a normal number is the same in a vectorised loop as in its tail") {
  CHECK((normals<float>(1, 64) == normals<float>(3, 64)));
  CHECK((normals<float>(1, 64) == normals<float>(2, 2)));
  CHECK((normals<double>(1, 64) == normals<double>(2, 2)));
}

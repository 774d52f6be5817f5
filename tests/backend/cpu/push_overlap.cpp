// As in overlap.cpp, by order and not by time. A gradient type of the test's own reports when it is being summed.

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "support/machine.hpp"

namespace test::overlap {

bool comes_true(const std::atomic<bool>& flag);

std::function<void(int)> on_summing;

struct watched {
  std::uint16_t value;

  explicit watched(float from = 0) : value(static_cast<std::uint16_t>(from)) {}
  explicit operator float() const {
    on_summing(value);
    return value;
  }
};

TEST_CASE("the owner adds up a chunk of a push while the sender is summing the next") {
  // Device 1 owns all the keys. It sums its own three, one a chunk, between those that arrive.
  const std::vector<std::vector<std::int64_t>> ids{{1, 3, 5}, {7, 9, 11}};
  const auto mesh = line(2);
  auto rings = mx::per_device(
      mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 1, {.chunk_rows = 1}); });
  std::atomic<bool> summing_second = false;
  std::atomic<bool> added = false;
  bool added_early = true;
  bool added_meanwhile = false;
  const auto total_of_key_1 = [&] { return mx::detail::access::state(rings[1]).fetched.as<float>()[3]; };
  on_summing = [&](int key) {
    if (key == 3) {
      summing_second = true;
      added_meanwhile = comes_true(added);
    } else if (key == 7) {
      added_early = !comes_true(summing_second) || total_of_key_1() != 0;
    } else if (key == 9) {
      added = total_of_key_1() == 1;
    }
  };
  mx::shard_map([&](auto& device, auto mine) {
    const auto gradients = mx::empty<watched>(device, 3, 1);
    for (int i = 0; i < 3; ++i) gradients.data()[i] = watched(static_cast<float>(mine.data()[i]));
    mx::ring_push(rings[device], mine, gradients, [](std::int64_t /*key*/, mx::view<const float, 1> /*sum*/) {});
  })(deal(mesh, ids));
  CHECK(!added_early);
  CHECK(added_meanwhile);
}

}  // namespace test::overlap

// An update of the caller's that calls tables and maps itself.

#include <cstdint>
#include <vector>

#include "embedding/tables.hpp"

namespace test::own_optimizer {

struct next_velocity {
  float momentum;
  MESHAX_HOST_DEVICE float operator()(float velocity, float gradient) const { return momentum * velocity + gradient; }
};

/// SGD with momentum, as an update for ring_push. `weights` is a table with mx::sgd.
template <class Device, class Table>
auto momentum_update(const Device& device, Table& weights, Table& velocities, float momentum) {
  return mx::on_stream([&device, &weights, &velocities, momentum](auto keys, auto sums, auto /*stream*/) {
    const auto gradients = mx::borrow(device, sums);
    const auto velocity = mx::empty_like(gradients);
    velocities.find(keys, mx::into(velocity));  // A new key gives zeros.
    mx::vmap(mx::vmap(next_velocity{momentum}))(velocity, gradients, mx::into(velocity));
    velocities.assign(keys, velocity);
    weights.update(keys, velocity);  // Subtracts the learning rate times the velocity.
  });
}

SUITE_CASE("an update with a table of its own is an optimiser with state") {
  const auto mesh = line(2);
  // Key 1 sits out the second step, in which device 1 gets no keys at all.
  const std::vector<std::vector<key_list>> steps{{{0, 1, 1}, {1, 2}}, {{0, 2}, {2}}, {{}, {1, 4}}};
  std::vector<floats> rows(2);
  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 2);
    auto weights = make_table(device, 2, {.initial_range = 0}, mx::sgd{.learning_rate = 0.25});
    auto velocities = make_table(device, 2);
    for (const std::vector<key_list>& step : steps) {
      const auto ids = mx::to_device(device, step[device.id()]);
      floats each;
      for (mx::index_t i = 0; i < ids.size(); ++i) each.insert(each.end(), {1, -2});
      const auto gradients = upload_rows<float>(device, each, ids.size(), 2);
      mx::ring_push(ring, ids, gradients, momentum_update(device, weights, velocities, 0.5F));
    }
    const auto asked = mx::to_device(device, key_list{0, 1, 2, 4});
    rows[device.id()] = download_rows(device, mx::ring_lookup(ring, asked, weights.finder()));
  });
  // In the first column, the keys' velocities were 1 and 1.5; 3 and 2.5; 1 and 2.5; and 1.
  const floats expected{-0.625F, 1.25F, -1.375F, 2.75F, -0.875F, 1.75F, -0.25F, 0.5F};
  for (const int d : local_ids(mesh)) CHECK(rows[d] == expected);
}

}  // namespace test::own_optimizer

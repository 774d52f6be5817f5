#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "support/lookup.hpp"

namespace test::pipelining {

struct accumulate {
  const std::uint32_t* rows;
  std::uint32_t* sums;
  MESHAX_DEVICE void operator()(mx::index_t i) const { sums[i] += rows[i]; }
};

SUITE_CASE("the next batch is routed while this batch's rows are in use on another stream") {
  constexpr int batches = 6;
  constexpr mx::index_t ids_a_batch = 40;
  constexpr mx::index_t width = 4;
  const int n = count(3);
  const auto mesh = line(n);
  std::mt19937_64 random(7);
  std::vector ids(batches + 1, std::vector(n, std::vector<std::int64_t>(ids_a_batch)));
  std::vector<std::uint32_t> expected(n * ids_a_batch * width);
  for (int batch = 0; batch < batches; ++batch) {
    for (auto& list : ids[batch]) std::ranges::generate(list, [&] { return static_cast<std::int64_t>(random() % 50); });
    const auto rows = serial_lookup<std::uint32_t>(ids[batch], width, n);
    for (std::size_t i = 0; i < rows.size(); ++i) expected[i] += rows[i];
  }

  auto model = mx::per_device(mesh, [](auto& /*device*/) { return own_stream{}; });
  const auto sums = mx::shard_map<ragged_rows>(mesh, [&](auto& device) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, width, {.chunk_rows = 8});
    const auto route = [&](int batch) { return mx::route_ids(ring, mx::to_device(device, ids[batch][device.id()])); };
    auto result = mx::zeros<std::uint32_t>(device, ids_a_batch, width);
    auto routing = route(0);
    for (int batch = 0; batch < batches; ++batch) {
      const auto rows = mx::ring_lookup(ring, routing, row_of_key{device.id()});
      routing = mx::with_stream(device, model[device].get(), [&] {
        launch(model[device].get(), rows.size(), accumulate{rows.data(), result.data()});
        return route(batch + 1);
      });
    }
    return result;
  })();
  CHECK(values_of(sums) == expected);
}

}  // namespace test::pipelining

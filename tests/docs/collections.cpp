// The passages of docs/collections.md.

#include <cstdint>
#include <vector>

#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>

#include "support/catch.hpp"

namespace collections_page {

namespace mx = meshax;

struct shards : mx::axis<"shards"> {};

TEST_CASE("a collection's step") {
  const auto mesh = mx::make_mesh<shards>(mx::cpu::devices(2));

  // [make]
  const std::vector<mx::table_config> tables{{.name = "item", .width = 64}, {.name = "weekday", .width = 8, .rows = 7}};
  const std::vector<mx::feature_config> features{{.table = "item"},
                                                 {.table = "item", .pooling = mx::pooling::mean},  // shares the table
                                                 {.table = "weekday"}};
  auto layers = mx::per_device(mesh, [&](auto& device) {
    return mx::make_embedding_collection<std::int64_t, float, shards>(device, tables, features, mx::rowwise_adagrad{});
  });
  // [make]

  std::vector<std::vector<float>> seen;
  const auto dense_model = [&](auto& device, const auto& x) {
    if (device.id() == 0) seen.push_back(mx::to_host(device, x).to_vector());
    return x;
  };
  // [step]
  const auto step = mx::shard_map(mesh, [&](auto& device) {
    // Two samples: items 31 and 8; the histories {8, 5, 9} and {}; weekdays 0 and 6.
    const auto ids = mx::to_device(device, std::vector<std::int64_t>{31, 8, 8, 5, 9, 0, 6});
    const auto offsets = mx::to_device(device, std::vector<std::int32_t>{0, 1, 2, 5, 5, 6, 7});

    const auto batch = layers[device].route(ids, offsets);
    const auto x = layers[device].forward(batch);            // [2, 64 + 64 + 8]
    layers[device].backward(batch, dense_model(device, x));  // yours: the gradients of x
  });
  // [step]
  step();
  step();
  REQUIRE(seen[0].size() == 2 * std::size_t{136});
  CHECK(seen[0][64] != 0);
  CHECK(seen[0][136 + 64] == 0);
  CHECK(seen[1][0] != seen[0][0]);
}

}  // namespace collections_page

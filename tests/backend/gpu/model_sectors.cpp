// A table costs a collection's kernels what it would cost alone, whatever the other tables' widths.

#include <cstdint>
#include <vector>

#include <sim/control.hpp>

#include <meshax/embedding.hpp>
#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

#include "support/catch.hpp"

namespace test::model_sectors {

namespace mx = meshax;

struct line_axis : mx::axis<"x"> {};
using one_gpu = mx::mesh<mx::gpu::platform, line_axis>;

constexpr std::int64_t samples = 512;

struct table_shape {
  std::int64_t width;
  std::int64_t bag = 1;
};

struct sector_counts {
  double forward = 0;
  double backward = 0;
};

/// Every id is distinct.
inline sector_counts sectors_of(const std::vector<table_shape>& shapes) {
  std::vector<mx::table_config> tables;
  std::vector<mx::feature_config> features;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> offsets{0};
  for (const table_shape& shape : shapes) {
    tables.push_back({.name = mx::detail::concat("t", tables.size()),
                      .width = shape.width,
                      .rows = samples * shape.bag,
                      .options = {.initial_range = 0}});
    features.push_back({.table = tables.back().name});
    for (std::int64_t i = 0; i < samples * shape.bag; ++i) {
      ids.push_back(i * 37 % (samples * shape.bag));
      if ((i + 1) % shape.bag == 0) offsets.push_back(std::ssize(ids));
    }
  }
  sim::reset({.gpus = 1});
  sector_counts counted;
  mx::shard_map(mx::make_mesh<line_axis>(mx::gpu::devices(1)), [&](mx::device<one_gpu>& device) {
    auto layer =
        mx::make_embedding_collection<std::int64_t, float, line_axis>(device, tables, features, mx::rowwise_adagrad{});
    const mx::embedding_batch batch = layer.route(mx::to_device(device, ids), mx::to_device(device, offsets));
    sim::reset_counts();
    const auto rows = layer.forward(batch);
    counted.forward = static_cast<double>(sim::counts().sectors);
    sim::reset_counts();
    layer.backward(batch, rows);
    counted.backward = static_cast<double>(sim::counts().sectors);
  })();
  CHECK(sim::violations().empty());
  return counted;
}

inline sector_counts together_vs_apart(table_shape one, table_shape other) {
  const sector_counts first = sectors_of({one});
  const sector_counts second = sectors_of({other});
  const sector_counts both = sectors_of({one, other});
  return {both.forward / (first.forward + second.forward), both.backward / (first.backward + second.backward)};
}

TEST_CASE("a table of odd width leaves the others their wide accesses", "[collection]") {
  const sector_counts ratio = together_vs_apart({.width = 1}, {.width = 32, .bag = 8});
  CHECK(ratio.forward < 1.2);
  CHECK(ratio.backward < 1.2);
}

TEST_CASE("a wide table leaves a narrow one its narrow teams", "[collection]") {
  const sector_counts ratio = together_vs_apart({.width = 128}, {.width = 4, .bag = 16});
  CHECK(ratio.forward < 1.2);
  CHECK(ratio.backward < 1.2);
}

}  // namespace test::model_sectors

// A step that an error breaks off leaves nothing that can be used or saved unawares. Only a CPU's optimiser can throw.

#include <stdexcept>
#include <string_view>

#include "embedding/tables.hpp"
#include "folder.hpp"

#ifndef MESHAX_TEST_GPU

namespace test::half_steps {

constexpr float poison = 1000;

struct fragile_sgd {
  static constexpr std::string_view name = "fragile_sgd";
  static constexpr int element_state = 0;
  static constexpr int row_state = 0;

  struct step_rule {
    float operator()(float weight, float gradient, float* /*state*/) const {
      if (gradient >= poison) throw std::runtime_error("poisoned");
      return weight - gradient;
    }
  };

  static step_rule rule() { return {}; }
};

/// For the ids 0 to 23.
inline auto gradients_for(line_device& device, bool poisoned) {
  floats all(24, 1);
  if (poisoned) all[13] = poison;
  return upload_rows<float>(device, all, 24, 1);
}

SUITE_CASE("a table whose push was broken off can be neither used nor saved until it is restored", "[one-process]") {
  const bool by_own_update = GENERATE(false, true);
  const auto mesh = line(3);
  const folder dir(mesh);
  const auto make_rings = [&] {
    return mx::per_device(
        mesh, [](line_device& device) { return mx::make_ring<std::int64_t, float, x>(device, 1, {.chunk_rows = 2}); });
  };
  auto rings = make_rings();
  auto others = make_rings();
  auto tables = mx::per_device(
      mesh, [](line_device& device) { return make_table(device, 1, {.initial_range = 0}, fragile_sgd{}); });
  const auto push = [&](bool fails) {
    on_each(mesh, [&](line_device& device) {
      const auto ids = mx::to_device(device, iota<std::int64_t>(24));
      const auto gradients = gradients_for(device, fails);
      if (!by_own_update) return mx::ring_push(rings[device], ids, gradients, tables[device].updater());
      const auto own = [](std::int64_t /*key*/, auto sum) { fragile_sgd::rule()(0, sum[0], nullptr); };
      mx::ring_push(mx::leg(others[device], ids, gradients, own),
                    mx::leg(rings[device], ids, gradients, tables[device].updater()));
    });
  };
  const auto rows = [&] {
    return values_of(mx::shard_map<by_rows>(mesh, [&](line_device& device) {
      return mx::ring_lookup(rings[device], mx::to_device(device, iota<std::int64_t>(24)), tables[device].finder());
    })());
  };
  push(false);
  mx::save_checkpoint(dir / "a", 1, {{"t", tables, rings}});
  CHECK_THROWS_WITH(push(true), Catch::Contains("poisoned"));
  CHECK_ERROR(rows(), "may hold part of a step");
  CHECK_ERROR(push(false), "may hold part of a step");
  CHECK_ERROR(mx::save_checkpoint(dir / "b", 2, {{"t", tables, rings}}), "may hold part of a step");

  // The peers of the device that failed have the whole step, or say that they may not.
  on_each(mesh, [&](line_device& device) {
    if (tables[device].steps() == 2) return;
    try {
      find(device, tables[device], {0});
    } catch (const mx::error&) {
      return;
    }
    throw std::logic_error("a table that lacks the step can be read");
  });

  mx::restore(mx::checkpoint(dir / "a"), {{"t", tables, rings}});
  push(false);
  CHECK(rows() == floats(72, -6));
}

SUITE_CASE("nor can a collection whose backward was", "[one-process]") {
  const mx::index_t declared = GENERATE(0, 24);
  const auto mesh = line(2);
  const folder dir(mesh);
  auto layers = mx::per_device(mesh, [&](line_device& device) {
    return mx::make_embedding_collection<std::int64_t, float, x>(
        device, {{.name = "t", .width = 1, .rows = declared, .placement = mx::table_placement::sharded}},
        {{.table = "t"}}, fragile_sgd{});
  });
  const auto step = [&](bool fails) {
    on_each(mesh, [&](line_device& device) {
      const auto batch = layers[device].route(iota<std::int64_t>(24), iota<std::int64_t>(25));
      layers[device].forward(batch);
      layers[device].backward(batch, gradients_for(device, fails));
    });
  };
  mx::save_checkpoint(dir / "a", 0, {{"layer", layers}});
  CHECK_THROWS_WITH(step(true), Catch::Contains("poisoned"));
  CHECK_ERROR(step(false), "table \"t\" may hold part of a step");
  CHECK_ERROR(mx::save_checkpoint(dir / "b", 1, {{"layer", layers, mx::rows_alone}}), "table \"t\"", "restore it");
  mx::restore(mx::checkpoint(dir / "a"), {{"layer", layers}});
  step(false);

  layers[1].table("t").set_steps(0);
  CHECK_ERROR(mx::save_checkpoint(dir / "b", 1, {{"layer", layers}}), "0 steps on one device and 1 on another");
}

}  // namespace test::half_steps

#endif

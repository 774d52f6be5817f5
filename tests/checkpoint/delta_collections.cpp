// Deltas of a collection, with each kind and placement of table.

#include "collection_model.hpp"

namespace test::delta_collections {

using namespace saved_collections;

inline table_list streaming_tables(bool swapped = false) {
  table_list tables = usual_tables(swapped);
  tables[2].options = {.expire_after = 2};
  tables[3].options = {.admit_after = 2, .admission_bytes = 256};
  return tables;
}

SUITE_CASE("a collection resumes from deltas, and a serving one follows them with rows alone") {
  model unbroken(GENERATE(false, true) ? grid(2, 2) : grid(count(3), 1), streaming_tables());
  const folder dir(unbroken.mesh);
  const mx::checkpoint_series whole(dir / "whole", {.keep = 1, .full_every = 9});
  const mx::checkpoint_series published(dir / "rows", {.keep = 1, .full_every = 9});
  model<mx::rowwise_adagrad> server(grid(2, 1), usual_tables(true));
  model<mx::rowwise_adagrad> other_server(grid(1, 1), usual_tables());
  for (int step = 1; step <= 4; ++step) {
    unbroken.train(step - 1, step);
    whole.save(step, {{"layer", unbroken.layers}});
    published.save_async(step, {{"layer", unbroken.layers, mx::rows_alone}}).wait();
    mx::apply_delta(mx::checkpoint(whole.path_of(step)), {{"layer", server.layers, mx::rows_alone}});
    mx::apply_delta(mx::checkpoint(published.path_of(step)), {{"layer", other_server.layers, mx::rows_alone}});
    model reader(grid(1, 1), usual_tables());
    mx::restore(mx::checkpoint(whole.path_of(step)), {{"layer", reader.layers}});
    check_rows(server.rows(), reader.rows()[0]);
    check_rows(other_server.rows(), reader.rows()[0]);
  }
  const mx::checkpoint last = required(whole.latest(unbroken.mesh));
  CHECK(last.base_step() == 3);
  CHECK(last.extents("layer.item.changed.keys")[0] < 11);
  CHECK(last.extents("layer.user.removed.keys")[0] > 0);

  model resumed(unbroken.mesh, streaming_tables());
  mx::restore(last, {{"layer", resumed.layers}});
  for (auto* each : {&unbroken, &resumed}) each->train(4, 7);
  whole.save(7, {{"layer", resumed.layers}});
  CHECK(mx::checkpoint(whole.path_of(7)).base_step() == 4);
  check_rows(resumed.rows(), unbroken.rows()[0]);
}

SUITE_CASE("a delta does not apply to rows that were assigned since its base") {
  const table_list tables{{.name = "user", .width = 4, .rows = GENERATE(0, 20)}};
  model trained(grid(count(2), 1), tables);
  const folder dir(trained.mesh);
  const mx::checkpoint_series series(dir.path(), {.full_every = 2});
  const auto assign = [](auto& target) {
    const std::vector<std::int64_t> keys{3};
    const floats row(4, 7);
    mx::shard_map(target.mesh, [&](grid_device& device) {
      target.layers[device].tables()[0].assign(keys, mx::view<const float, 2>(row.data(), 1, 4));
    })();
  };
  assign(trained);
  for (int step = 1; step <= 2; ++step) {
    trained.train(step - 1, step);
    series.save(step, {{"layer", trained.layers}});
  }
  model follower(trained.mesh, tables);
  const mx::checkpoint_items items{{"layer", follower.layers}};
  const mx::checkpoint base(series.path_of(1));
  const mx::checkpoint delta(series.path_of(2));
  mx::restore(base, items);
  assign(follower);
  CHECK_ERROR(mx::apply_delta(delta, items), "has had rows set with assign");
  mx::restore(base, items);
  mx::apply_delta(delta, items);
  check_rows(follower.rows(), trained.rows()[0]);
}

SUITE_CASE("a key that a delta removes from declared rows starts again") {
  model trained(grid(count(2), 1), {{.name = "user", .width = 4, .options = {.expire_after = 1}}});
  const folder dir(trained.mesh);
  const mx::checkpoint_series series(dir.path(), {.full_every = 2});
  const table_list declared{{.name = "user", .width = 4, .rows = 20}};
  model follower(trained.mesh, declared);
  for (int step = 1; step <= 2; ++step) {
    trained.train(2 * step, 2 * step + 2);
    series.save(step, {{"layer", trained.layers}});
    mx::apply_delta(mx::checkpoint(series.path_of(step)), {{"layer", follower.layers}});
  }
  const mx::checkpoint delta = required(series.latest(trained.mesh));
  REQUIRE(delta.extents("layer.user.removed.keys")[0] > 0);
  model restored(trained.mesh, declared);
  mx::restore(delta, {{"layer", restored.layers}});
  for (auto* each : {&follower, &restored}) each->train(4, 5);
  check_rows(follower.rows(), restored.rows()[0]);
}

}  // namespace test::delta_collections

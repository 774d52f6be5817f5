// An embedding_collection as one item.

#include <algorithm>
#include <utility>

#include "collection_model.hpp"

namespace test::saved_collections {

SUITE_CASE("a collection resumes on any mesh and placement, with its optimiser's state and steps") {
  model unbroken(GENERATE(false, true) ? grid(2, 2) : grid(count(3), 1), usual_tables());
  const folder dir(unbroken.mesh);
  unbroken.train(0, 3);
  const floats at_save = unbroken.rows()[0];
  auto saving = mx::save_checkpoint_async(dir / "a", 3, {{"layer", unbroken.layers}}, in_crumbs());
  unbroken.train(3, 5);
  saving.wait();
  const floats at_end = unbroken.rows()[0];

  const mx::checkpoint saved(dir / "a");
  CHECK(saved.names().size() == 12);  // keys, rows and state, with no second set
  CHECK(saved.extents("layer.item.rows") == std::vector<mx::index_t>{11, 4});
  CHECK(saved.extents("layer.day-20of-20week.state") == std::vector<mx::index_t>{7, 4});
  CHECK(saved.extents("layer.country.keys") == saved.extents("layer.user.keys"));

  const auto resume = [&](const grid_mesh& mesh, bool swapped, float tolerance) {
    CAPTURE(mesh.size(), swapped);
    model resumed(mesh, usual_tables(swapped));
    resumed.train(8, 9);  // which the restore must replace
    mx::restore(saved, {{"layer", resumed.layers}});
    check_rows(resumed.rows(), at_save);
    resumed.train(3, 5);
    check_rows(resumed.rows(), at_end, tolerance);
  };
  resume(unbroken.mesh, false, 0);
  resume(unbroken.mesh, true, 1e-6F);
  resume(grid(1, 1), false, 1e-6F);
  resume(grid(2, 3), true, 1e-6F);
}

SUITE_CASE("a saved collection's tables may have any names") {
  std::string foreign;
  for (int i = 0; i < 40; ++i) foreign += "\xe5\x95\x86";
  const std::vector<std::string> names{"user",        "user.state",  "../a/b", R"("it's" \)", ".",      "zarr.json",
                                       foreign + "1", foreign + "2", "a/b",    "a-2fb",       "a-2d2fb"};
  table_list tables;
  tables.reserve(names.size());
  for (const std::string& name : names) tables.push_back({.name = name, .width = 2});
  model trained(grid(count(2), 1), tables);
  const folder dir(trained.mesh);
  trained.train(0, 1);
  mx::save_checkpoint(dir / "a", 1, {{"layer", trained.layers}});
  model resumed(grid(1, 1), tables);
  mx::restore(mx::checkpoint(dir / "a"), {{"layer", resumed.layers}});
  check_rows(resumed.rows(), trained.rows()[0]);
}

SUITE_CASE("rows alone restore into a collection with any optimiser, or with some of the tables") {
  model trained(grid(count(2), 1), usual_tables());
  const folder dir(trained.mesh);
  trained.train(0, 2);
  const floats expected = trained.rows()[0];
  mx::save_checkpoint(dir / "whole", 2, {{"layer", trained.layers}});
  mx::save_checkpoint(dir / "rows", 2, {{"layer", std::as_const(trained.layers), mx::rows_alone}});
  CHECK(mx::checkpoint(dir / "rows").names().size() == 8);

  model<mx::rowwise_adagrad> serving(grid(3, 1), usual_tables(true));
  CHECK_ERROR(mx::restore(mx::checkpoint(dir / "whole"), {{"layer", serving.layers}}), "partial_adam",
              "rowwise_adagrad");
  CHECK_ERROR(mx::restore(mx::checkpoint(dir / "rows"), {{"layer", serving.layers}}), "saved as rows alone");
  std::vector<floats> tuned;
  for (const char* name : {"whole", "rows"}) {
    mx::restore(mx::checkpoint(dir / name), {{"layer", serving.layers, mx::rows_alone}});
    check_rows(serving.rows(), expected);
    for (const auto& table : serving.layers[serving.mesh.first_local()].tables()) CHECK(table.steps() == 0);
    serving.train(2, 3);
    tuned.push_back(serving.rows()[0]);
  }
  CHECK(tuned[0] == tuned[1]);  // So the state starts afresh.

  model tower(trained.mesh, {usual_tables()[0]});
  CHECK_ERROR(mx::restore(mx::checkpoint(dir / "whole"), {{"layer", tower.layers}}), "lacks the saved table",
              "layer.country");
  mx::restore(mx::checkpoint(dir / "whole"), {{"layer", tower.layers, mx::rows_alone}});
  check_rows(tower.rows({0}), floats(expected.begin(), expected.begin() + 4));
}

SUITE_CASE("a changed configuration is an error that changes nothing, unless every saved row still has a place") {
  model trained(grid(count(2), 1), usual_tables());
  const folder dir(trained.mesh);
  trained.train(0, 2);
  mx::save_checkpoint(dir / "a", 2, {{"layer", trained.layers}});
  const mx::checkpoint saved(dir / "a");
  const auto refuses = [&](void (*change)(table_list&), const char* text) {
    table_list tables = usual_tables();
    change(tables);
    model other(trained.mesh, tables);
    const floats before = other.rows()[0];
    CHECK_ERROR(mx::restore(saved, {{"layer", other.layers}}), text);
    check_rows(other.rows(), before);
  };
  refuses([](table_list& all) { all.push_back({.name = "shop", .width = 4}); }, "has a table \"shop\", but");
  refuses([](table_list& all) { all[2].width = 8; }, "gives table \"user\" the width 8");
  refuses([](table_list& all) { all[0].rows = 10; }, "declares 10 rows for table \"item\", but 11 were saved");
  refuses([](table_list& all) { all[2].rows = 19; }, "id 19 is outside the 19 rows that table \"user\" declares");

  // More rows for one table, declared rows for a hashed one, and the reverse.
  table_list tables = usual_tables();
  tables[0].rows = 30;
  tables[1].rows = 0;
  tables[2].rows = 20;
  model grown(trained.mesh, tables);
  const floats fresh = grown.rows({16})[0];
  grown.train(0, 1);
  mx::restore(saved, {{"layer", grown.layers}});
  check_rows(grown.rows({0, 1, 3, 4}), trained.rows({0, 1, 3, 4})[0]);
  CHECK(std::equal(fresh.begin(), fresh.begin() + 4, grown.rows({16})[0].begin()));
}

SUITE_CASE("a collection that is a member, and evicts, resumes with its order of use") {
  struct holder {
    model<>::collection layer;
  };
  const table_list tables{
      {.name = "user", .width = 4, .options = {.max_bytes = 1300, .when_full = mx::full_policy::evict}}};
  model unbroken(grid(1, count(2)), tables);
  const folder dir(unbroken.mesh);
  unbroken.train(0, 4);
  mx::save_checkpoint(dir / "a", 4, {{"layer", unbroken.layers}});
  const std::uint64_t evicted = unbroken.layers[unbroken.mesh.first_local()].tables()[0].evicted();
  unbroken.train(4, 6);
  REQUIRE(unbroken.layers[unbroken.mesh.first_local()].tables()[0].evicted() > evicted);

  model resumed(unbroken.mesh, tables);
  auto holders =
      mx::per_device(resumed.mesh, [&](grid_device& device) { return holder{std::move(resumed.layers[device])}; });
  mx::restore(mx::checkpoint(dir / "a"), {{"layer", holders, &holder::layer}});
  resumed.layers = mx::per_device(resumed.mesh, [&](grid_device& device) { return std::move(holders[device].layer); });
  resumed.train(4, 6);
  check_rows(resumed.rows(), unbroken.rows()[0]);
}

SUITE_CASE("a batch from before a restore brings no keys into the restored collection") {
  const table_list tables{
      {.name = "user", .width = 4, .options = {.max_bytes = 1300, .when_full = mx::full_policy::evict}}};
  model trained(grid(1, count(2)), tables);
  const folder dir(trained.mesh);
  trained.train(0, 1);
  mx::save_checkpoint(dir / "a", 1, {{"layer", trained.layers}});
  trained.train(1, 2);
  const floats expected = trained.rows()[0];

  const auto abandoned = mx::per_device(trained.mesh, [&](grid_device& device) {
    mx::embedding_batch batch = trained.route(device, {21});
    trained.layers[device].forward(batch);
    return batch;
  });
  mx::restore(mx::checkpoint(dir / "a"), {{"layer", trained.layers}});
  trained.train(1, 2);
  check_rows(trained.rows(), expected);
}

}  // namespace test::saved_collections

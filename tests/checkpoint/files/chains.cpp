// Chains of deltas in a folder: kills, pruning, broken links and the frozen one.

#include "checkpoint/streaming_tables.hpp"
#include "child.hpp"
#include "system_calls.hpp"

namespace chains {

using namespace test;
using streaming::base_of;
using job = streaming::job<float, mx::adagrad>;
using step_list = std::vector<mx::index_t>;

TEST_CASE("a run that is killed at random points and resumed from deltas equals an unbroken one") {
  // The tables are large enough that eviction and expiry look at only some of their keys.
  const mx::table_options options{.max_bytes = 5000 * 64 + 65536,
                                  .when_full = mx::full_policy::evict_least_frequent,
                                  .expire_after = 9,
                                  .admit_after = 2,
                                  .admission_bytes = 65536};
  constexpr mx::index_t last_step = 24;
  constexpr int batch = 1500;
  const folder dir(line(1));
  std::mt19937 random(7);
  int kills = 0;
  for (int status = -1; status != 0; ++kills) {
    REQUIRE(kills < 200);
    const int point = static_cast<int>(random() % 400);
    CAPTURE(kills, point);
    status = status_of_child([&] {
      job run(line(2), options);
      const mx::checkpoint_series series(dir.path(), {.keep = 2, .full_every = 5});
      const auto latest = series.latest(run.mesh);
      if (latest) mx::restore(*latest, run.items());
      system_calls::arm(system_calls::fault::kill, point);
      mx::pending_save saving;
      for (mx::index_t step = latest ? latest->step().value_or(0) + 1 : 1; step <= last_step; ++step) {
        run.stream(step, batch);
        saving = series.save_async(step, run.items());
      }
      saving.wait();
      return 0;
    });
    REQUIRE((status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)));
    const step_list steps = mx::checkpoint_series(dir.path()).steps();
    for (const mx::index_t step : steps) {
      const mx::index_t base = base_of(mx::checkpoint_series(dir.path()), step);
      REQUIRE(base == (step % 5 == 1 ? -1 : step - 1));
      REQUIRE((base == -1 || std::ranges::count(steps, base) == 1));
    }
  }
  CHECK(kills > 10);

  job unbroken(line(2), options);
  for (mx::index_t step = 1; step <= last_step; ++step) unbroken.stream(step, batch);
  CHECK(unbroken.equals(required(mx::checkpoint_series(dir.path()).latest())));
  const mx::detail::use_clocks clocks = mx::detail::access::state(unbroken.models[0].table).order().clocks;
  CHECK((clocks.eviction_hand > 0 && clocks.expiry_hand > 0));
  CHECK(unbroken.models[0].table.statistics().expirations > 0);
}

TEST_CASE("a resumed table's expiry keeps up with the lookups before the save") {
  constexpr mx::index_t count = 6000;  // more than a step looks at by itself
  job run(line(1), {.expire_after = 1});
  const folder dir(run.mesh);
  run.step(iota<std::int64_t>(count));
  run.with_own(iota<std::int64_t>(count, count),
               [](line_device& device, auto& table, const key_list& own) { insert(device, table, own); });
  mx::save_checkpoint(dir / "saved", 1, run.items());
  job resumed(run.mesh, {.expire_after = 1});
  mx::restore(mx::checkpoint(dir / "saved"), resumed.items());
  for (job* each : {&run, &resumed}) {
    each->step({});
    CHECK(each->images()[0].records.size() == count);
  }
}

struct short_run {
  void save(mx::index_t first, mx::index_t last) {
    for (mx::index_t step = first; step <= last; ++step) {
      run.stream(step);
      series.save(step, run.items());
    }
  }

  job run{line(2)};
  folder dir{run.mesh};
  mx::checkpoint_series series{dir / "run", {.keep = 2, .full_every = 3}};
};

TEST_CASE_METHOD(short_run, "a series keeps what its deltas need, and deletes a chain from its end") {
  save(1, 4);
  CHECK(series.steps() == step_list{1, 2, 3, 4});
  system_calls::arm();
  save(5, 5);
  system_calls::disarm();
  names retired;
  for (const system_calls::event& event : system_calls::events()) {
    const std::string name = fs::path(event.path).filename();
    if (event.call == "rename" && name.starts_with("step_")) retired.push_back(name);
  }
  CHECK(retired == names{"step_3", "step_2", "step_1"});

  write_file(dir / "run/step_5/notes.txt", "mine");
  save(6, 8);
  CHECK(series.steps() == step_list{4, 5, 7, 8});
}

TEST_CASE_METHOD(short_run, "a broken chain is an error that names the step, and the next save is full") {
  save(1, 2);
  const auto before = run.images();
  const mx::checkpoint delta(series.path_of(2));
  fs::create_directory_symlink(series.path_of(2), dir / "best");
  CHECK(run.equals(mx::checkpoint(dir / "best")));

  fs::rename(series.path_of(1), dir / "aside");
  CHECK_ERROR(mx::restore(delta, run.items()), "step_2 is a delta that needs step 1", "step_1 is missing");
  CHECK_ERROR(series.roll_back(run.mesh, 2), "needs step 1");
  mx::save_checkpoint(series.path_of(1), 1, run.items());
  CHECK_ERROR(mx::restore(delta, run.items()), "needs step 1", "another save");
  write_file(series.path_of(1) / "zarr.json", "{");
  CHECK_ERROR(mx::restore(delta, run.items()), "needs step 1, which does not open");
  CHECK(run.images() == before);

  save(3, 3);
  CHECK(base_of(series, 3) == -1);
  CHECK_ERROR(mx::checkpoint_series(dir.path(), {.full_every = 0}), "full_every is 0", "1 to 1000");
}

TEST_CASE_METHOD(short_run, "a delta has what was written through a view") {
  run.step({1, 2, 3, 4, 5, 6});
  series.save(1, run.items());
  for (const int id : {0, 1}) {
    const auto view = run.models[id].table.device_view();
    if (float* row = view.find(4)) row[0] = 17;
  }
  series.save(2, run.items());
  const mx::checkpoint delta(series.path_of(2));
  CHECK(delta.extents("t.changed.keys")[0] == 1);
  CHECK(run.equals(delta));
}

constexpr mx::table_options frozen_options{
    .initial_range = 0, .expire_after = 3, .admit_after = 2, .admission_bytes = 64};

TEST_CASE("the version 2 fixture of a chain opens whole") {
  const mx::checkpoint_series series(MESHAX_TESTS_DIR "/checkpoint/fixtures/v2-deltas");
  CHECK(series.steps() == step_list{1, 2, 4});
  CHECK(base_of(series, 4) == 2);
  job run(line(2), frozen_options);
  mx::restore(required(series.latest()), run.items());
  const auto rows = [&] {
    std::map<std::int64_t, float> all;
    for (const streaming::table_image& image : run.images()) {
      for (const auto& [key, record] : image.records)
        all[key] = mx::detail::load_bytes<float>(mx::detail::as_bytes(record.data()));
    }
    return all;
  };
  CHECK(rows() == std::map<std::int64_t, float>{{0, 10}, {1, 30}, {3, 20}, {4, 30}, {5, 10}});
  // Key 9 has been seen once, and keys 0 and 5 are a step from their end.
  run.step({9}, 0);
  CHECK(rows() == std::map<std::int64_t, float>{{1, 30}, {3, 20}, {4, 30}, {9, 0}});
}

}  // namespace chains

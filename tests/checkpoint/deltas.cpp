// Deltas of tables: what they hold, when a save is one, and how a serving table follows them.

#include <set>

#include "streaming_tables.hpp"

namespace test::deltas {

using streaming::base_of;
using job = streaming::job<>;
using plain_job = streaming::job<float, mx::sgd>;
using row_map = std::map<std::int64_t, float>;

inline key_list from_all(plain_job& run, const std::function<key_list(line_device&)>& own) {
  return values_of(mx::shard_map<mx::spec<mx::ragged<x>>>(
      run.mesh, [&](line_device& device) { return mx::to_device(device, own(device)); })());
}

inline void check_holds(plain_job& run, const row_map& model) {
  const std::vector<streaming::table_image> images = run.images();
  for (const int id : local_ids(run.mesh)) {
    row_map held;
    for (const auto& [key, bytes] : images[id].records)
      held[key] = mx::detail::load_bytes<float>(mx::detail::as_bytes(bytes.data()));
    row_map own = model;
    std::erase_if(own, [&](const auto& entry) { return mx::modulo_partitioner{}(entry.first, run.mesh.size()) != id; });
    REQUIRE(held == own);
  }
}

/// Tables that evict and expire, with room for 24 keys or else just for the model's.
inline std::unique_ptr<plain_job> job_for(const line_mesh& mesh, const row_map& model) {
  std::vector<std::size_t> shares(mesh.size(), 0);
  for (const auto& entry : model) ++shares[mx::modulo_partitioner{}(entry.first, mesh.size())];
  auto made = std::make_unique<plain_job>(
      mesh, mx::table_options{.max_bytes = 60 * std::max<std::size_t>(24, std::ranges::max(shares)),
                              .when_full = mx::full_policy::evict_least_frequent,
                              .initial_range = 0,
                              .expire_after = 5,
                              .list_evicted = true});
  for (const int id : local_ids(mesh)) made->models[id].table.optimizer().learning_rate = 1;
  return made;
}

SUITE_CASE("seeded operations agree with a plain model through growth, eviction, expiry, deltas and restores") {
  std::mt19937_64 random(GENERATE(range(0, simulated ? 1 : 3)));
  row_map model;
  row_map at_save;
  auto run = job_for(line(count(3)), model);
  const folder dir(run->mesh);
  const mx::checkpoint_series series(dir.path(), {.keep = 1, .full_every = 6});
  plain_job server(line(2));
  mx::index_t step = 0;
  int deltas = 0;
  std::uint64_t evictions = 0;
  std::uint64_t expirations = 0;
  for (int round = 0; round < (simulated ? 60 : 150); ++round) {
    std::set<std::int64_t> drawn;
    for (int i = 0; i < 22; ++i) drawn.insert(static_cast<std::int64_t>(random() % 200) - 50);
    const key_list keys(drawn.begin(), drawn.end());
    const auto value = static_cast<float>(random() % 5);
    const auto operation = random() % 12;
    CAPTURE(round, operation);
    if (operation < 5) {
      run->step(keys, value);
      for (const std::int64_t key : keys) model[key] -= value;
    } else if (operation == 5) {
      run->with_own(keys, [&](line_device& device, auto& table, const key_list& own) {
        assign(device, table, own, floats(own.size(), value));
      });
      for (const std::int64_t key : keys) model[key] = value;
    } else if (operation == 6) {
      run->erase(keys);
      for (const std::int64_t key : keys) model.erase(key);
    } else if (operation < 11 || step == 0) {
      series.save_async(++step, run->items(), in_crumbs(round % 2)).wait();
      at_save = model;
      deltas += base_of(series, step) >= 0 ? 1 : 0;
      mx::apply_delta(mx::checkpoint(series.path_of(step)), server.items());
      check_holds(server, model);
    } else {
      model = at_save;
      run = job_for(line(count(2 + static_cast<int>(random() % 2))), model);
      mx::restore(required(series.latest(run->mesh)), run->items());
    }
    const key_list gone = from_all(*run, [&](line_device& device) { return run->models[device].table.take_evicted(); });
    for (const std::int64_t key : gone) REQUIRE(model.erase(key) == 1);
    check_holds(*run, model);
    on_each(run->mesh, [&](line_device& device) {
      if (device.id() != run->mesh.first_local()) return;
      evictions += run->models[device].table.statistics().evictions;
      expirations += run->models[device].table.statistics().expirations;
    });
  }
  CHECK((deltas > step / 2 && evictions > 0 && expirations > 0));
}

inline std::uintmax_t record_bytes(const fs::path& step) {
  std::uintmax_t bytes = 0;
  for (const auto& file : fs::recursive_directory_iterator(step)) {
    const fs::path kind = file.path().parent_path().extension();
    if (kind == ".rows" || kind == ".state") bytes += file.file_size();
  }
  return bytes;
}

SUITE_CASE("a delta after 1% of the rows changed has at most 2% of the bytes of rows and state") {
  job run(line(count(2)), mx::table_options{.expire_after = 100}, 32);
  const folder dir(run.mesh);
  const mx::checkpoint_series series(dir.path(), {.full_every = 2});
  run.step(iota<std::int64_t>(1000));
  series.save(1, run.items());
  run.step(iota<std::int64_t>(10, 500));
  run.with_own(iota<std::int64_t>(300),
               [](line_device& device, auto& table, const key_list& own) { find(device, table, own); });
  run.erase(iota<std::int64_t>(100, 200));  // which moves others
  series.save(2, run.items());
  CHECK(50 * record_bytes(series.path_of(2)) <= record_bytes(series.path_of(1)));

  const mx::checkpoint delta(series.path_of(2));
  CHECK(delta.extents("t.changed.rows") == std::vector<mx::index_t>{10, 32});
  CHECK(delta.extents("t.used.keys")[0] == 200);
  CHECK(delta.extents("t.removed.keys")[0] == 100);
  CHECK(run.equals(delta));
  CHECK_ERROR((mx::restore<mx::half, by_rows>(run.mesh, delta, "t.rows")), "is a delta", "table \"t\"");
  CHECK_ERROR(delta.extents("t.row"), "no array \"t.row\"; it has");
}

SUITE_CASE("a save is a delta only if the series holds its base, and no change is lost") {
  job run(line(count(2)));
  job later(run.mesh);
  const folder dir(run.mesh);
  const mx::checkpoint_series series(dir.path(), {.keep = 0, .full_every = 20});
  auto dense = mx::shard<mx::spec<mx::none>>(run.mesh, floats{1, 2});
  mx::checkpoint_items items{run.item(), {"dense", dense}};
  const auto base_of_next = [&](mx::index_t step, const mx::save_options& options = {}) {
    run.stream(step);
    series.save(step, items, options);
    CHECK(run.equals(mx::checkpoint(series.path_of(step))));
    return base_of(series, step);
  };
  CHECK(base_of_next(1) == -1);
  CHECK(base_of_next(2) == 1);

  run.stream(3);
  {
    const file_size_limit full_disk(run.mesh.first_local() + run.mesh.local_size() == run.mesh.size() ? 8
                                                                                                      : RLIM_INFINITY);
    const std::string message = own_message([&] { series.save_async(3, items).wait(); });
    CHECK(message != "(nothing was thrown)");
  }
  CHECK(base_of_next(4) == -1);

  mx::pending_save saving = series.save_async(5, items);
  CHECK(base_of_next(6) == 5);
  saving.wait();

  mx::restore(mx::checkpoint(series.path_of(2)), items);
  CHECK(base_of_next(7) == 6);
  on_each(run.mesh, [&](line_device& device) { run.models[device].table.clear(); });
  later.stream(0);
  items.push_back(later.item("later"));
  CHECK(base_of_next(8) == 7);
  CHECK(mx::checkpoint(series.path_of(8)).extents("later.keys")[0] > 0);
  later.stream(1);
  dense = mx::shard<mx::spec<mx::none>>(run.mesh, floats{3, 4});
  CHECK(base_of_next(9) == 8);
  const mx::checkpoint ninth(series.path_of(9));
  CHECK(later.equals(ninth, "later"));
  CHECK(values_of(mx::restore<float, mx::spec<mx::none>>(run.mesh, ninth, "dense")) == floats{3, 4});

  series.roll_back(run.mesh, 7);
  CHECK(base_of_next(10) == -1);
  CHECK(base_of_next(11, {.full = true}) == -1);
  CHECK(base_of_next(12) == 11);
}

SUITE_CASE("two series of the same tables miss no change, whatever comes between their saves") {
  std::mt19937_64 random(5);
  job run(line(count(2)), mx::table_options{.expire_after = 3});
  job extra(run.mesh);
  job copy(line(1), mx::table_options{.expire_after = 3});
  const folder dir(run.mesh);
  const std::array both{mx::checkpoint_series(dir / "a", {.keep = 2, .full_every = 9}),
                        mx::checkpoint_series(dir / "b", {.keep = 1, .full_every = 4})};
  int deltas = 0;
  for (mx::index_t step = 1; step <= (simulated ? 10 : 40); ++step) {
    const mx::checkpoint_series& series = both[random() % 2];
    const auto event = random() % 8;
    CAPTURE(step, event);
    run.stream(step);
    extra.stream(step, 4);
    mx::checkpoint_items items = run.items();
    if (event != 0) items.push_back(extra.item("extra"));
    series.save_async(step, items).wait();
    const mx::checkpoint saved = required(series.latest(run.mesh));
    deltas += saved.base_step() ? 1 : 0;
    REQUIRE(run.equals(saved));
    REQUIRE((event == 0 || extra.equals(saved, "extra")));

    run.erase(iota<std::int64_t>(9, step * 12 * run.mesh.size()));
    if (event == 1) CHECK_THROWS(series.save(step, items));
    if (event == 2) mx::restore(saved, copy.items());
    if (event == 3) series.roll_back(run.mesh, 0);
    if (const auto earlier = both[0].latest(run.mesh); earlier && event == 4) mx::restore(*earlier, run.items());
  }
  CHECK(deltas > 2);
}

SUITE_CASE("a chain restores into tables that its earlier steps would not fit") {
  plain_job run(line(count(2)));
  const folder dir(run.mesh);
  const mx::checkpoint_series series(dir.path(), {.full_every = 3});
  run.step(iota<std::int64_t>(100));
  series.save(1, run.items());
  run.step(iota<std::int64_t>(100, 90));
  series.save(2, run.items());
  run.erase(iota<std::int64_t>(180, 5));
  series.save(3, run.items());

  plain_job small(line(1), capped(10, mx::full_policy::report));
  mx::restore(mx::checkpoint(series.path_of(3)), small.items());
  const auto before = small.images();
  CHECK(before[0].records.size() == 10);
  run.step({7});
  series.save(4, run.items());
  CHECK(base_of(series, 4) == -1);
  CHECK_ERROR(mx::restore(mx::checkpoint(series.path_of(2)), small.items()), "190 keys", "at most 10");
  CHECK(small.images() == before);
}

SUITE_CASE("a delta applies only to tables that are at its base, and that it fits") {
  plain_job run(line(count(2)));
  const folder dir(run.mesh);
  const mx::checkpoint_series series(dir.path(), {.keep = 0, .full_every = 9});
  const auto save = [&](mx::index_t step, const key_list& erased, const key_list& trained) {
    run.erase(erased);
    run.step(trained);
    series.save(step, run.items());
    return mx::checkpoint(series.path_of(step));
  };
  const mx::checkpoint first = save(1, {}, iota<std::int64_t>(10));
  const mx::checkpoint second = save(2, {0, 1}, {5, 10, 11});
  const mx::checkpoint third = save(3, {2}, {12, 13});

  plain_job server(line(1), capped(10, mx::full_policy::report));
  const auto refuses = [&](const mx::checkpoint& delta, const char* cause) {
    const auto before = server.images();
    CHECK_ERROR(mx::apply_delta(delta, server.items()), cause);
    CHECK(server.images() == before);
  };
  refuses(second, "was not restored from that step");
  mx::restore(first, server.items());
  refuses(third, "changes since step 2, but the table is at step 1");
  server.erase({9});
  refuses(second, "has gained or lost keys");
  mx::restore(first, server.items());
  server.with_own({9}, [](line_device& device, auto& table, const key_list& own) {
    table.assign(mx::to_device(device, own), mx::zeros<float>(device, std::ssize(own), table.width()));
  });
  refuses(second, "has had rows set with assign");
  mx::restore(first, server.items());
  dir.alone([&] { fs::rename(dir / "step_1", dir / "aside"); });  // It reads only the delta.
  mx::apply_delta(second, server.items());
  dir.alone([&] { fs::rename(dir / "aside", dir / "step_1"); });
  refuses(second, "is at step 2");
  refuses(third, "has 11 keys");

  series.roll_back(run.mesh, 1);
  mx::restore(required(series.latest(run.mesh)), run.items());
  CHECK(save(2, {}, {3}).base_step() == 1);
  refuses(save(3, {}, {4}), "another save of that step");
}

}  // namespace test::deltas

// Eviction, expiry and admission across saves and restores.

#include "streaming_tables.hpp"

namespace test::delta_policies {

using job = streaming::job<>;

constexpr mx::table_options recent{.max_bytes = 2400, .when_full = mx::full_policy::evict};
constexpr mx::table_options frequent{.max_bytes = 2720, .when_full = mx::full_policy::evict_least_frequent};
constexpr mx::table_options expiring{.expire_after = 2};
constexpr mx::table_options admitting{.admit_after = 2, .admission_bytes = 256};

SUITE_CASE("a run that resumes from a delta at every step equals an unbroken one, under each policy") {
  const int policy = GENERATE(range(0, 4));
  CAPTURE(policy);
  const mx::table_options options = std::array{recent, frequent, expiring, admitting}[policy];
  job unbroken(line(count(2)), options);
  const folder dir(unbroken.mesh);
  job follower(unbroken.mesh, options);
  for (mx::index_t step = 1; step <= (simulated ? 5 : 9); ++step) {
    const mx::checkpoint_series series(dir.path(), {.keep = 1, .full_every = 7});
    job resumed(unbroken.mesh, options);
    if (const auto latest = series.latest(resumed.mesh)) {
      resumed.stream(50);  // which the restore must replace
      mx::restore(*latest, resumed.items());
    }
    resumed.stream(step);
    unbroken.stream(step);
    REQUIRE(resumed.images() == unbroken.images());
    series.save(step, resumed.items(), {.chunk_bytes = 200, .buffer_bytes = 72});
    CHECK(streaming::base_of(series, step) == (step % 7 == 1 ? -1 : step - 1));
    mx::apply_delta(mx::checkpoint(series.path_of(step)), follower.items());
    CHECK(follower.images() == unbroken.images());
  }
  std::vector<mx::table_statistics> seen(unbroken.mesh.size());
  on_each(unbroken.mesh, [&](line_device& device) { seen[device.id()] = unbroken.models[device].table.statistics(); });
  const mx::table_statistics& own = seen[unbroken.mesh.first_local()];
  CHECK(std::array{own.evictions, own.evictions, own.expirations, own.refusals}[policy] > 0);
}

inline std::size_t keys_after_steps(job& run, int steps) {
  for (int step = 0; step < steps; ++step) run.step({});
  return run.images()[0].records.size();
}

SUITE_CASE("keys keep their ages on another number of devices, and start a life if they were saved without one") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  const int saver = GENERATE(range(0, 5));
  CAPTURE(saver);
  constexpr mx::table_options lasting{.expire_after = 50};
  std::vector options(mesh.size(), std::array{lasting, frequent, recent, recent, lasting}[saver]);
  if (saver == 3) options[0] = lasting;
  job run(mesh, options, 1);
  run.step(iota<std::int64_t>(20));
  for (int step = 0; step < 4; ++step) run.step(iota<std::int64_t>(10));
  on_each(mesh, [&](line_device& device) {
    if (saver == 4 && device.id() == 0) update(device, run.models[device].table, {}, {});  // The clocks then differ.
  });
  mx::save_checkpoint(dir / "saved", 5, run.items());

  job restored(line(1), {.expire_after = 4});
  keys_after_steps(restored, 9);
  mx::restore(mx::checkpoint(dir / "saved"), restored.items());
  const std::size_t idle_on_first = 19 / mesh.size() - 9 / mesh.size();
  const std::size_t if_clocks_differ = mesh.size() == 1 ? 10 : 20;
  CHECK(keys_after_steps(restored, 2) ==
        std::array<std::size_t, 5>{10, 10, 20, 20 - idle_on_first, if_clocks_differ}[saver]);
  CHECK(keys_after_steps(restored, 3) == 0);
}

SUITE_CASE("admission counts from zero on another number of devices, or with other memory") {
  job run(line(count(2)), admitting);
  const folder dir(run.mesh);
  const key_list keys = iota<std::int64_t>(8);
  run.step(keys);
  mx::save_checkpoint(dir / "saved", 1, run.items());
  const auto admits = [&](const line_mesh& mesh, std::size_t bytes) {
    job restored(mesh, {.admit_after = 2, .admission_bytes = bytes});
    restored.step(keys);
    mx::restore(mx::checkpoint(dir / "saved"), restored.items());
    restored.step(keys);
    const auto images = restored.images();
    return std::ranges::any_of(images, [](const auto& image) { return !image.records.empty(); });
  };
  CHECK(admits(run.mesh, 256));
  CHECK(!admits(run.mesh, 512));
  CHECK(admits(line(1), 256) == (run.mesh.size() == 1));
}

}  // namespace test::delta_policies

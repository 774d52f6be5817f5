// A save holds no copy of a table, and a restore none of its files.

#include "checkpoint/streaming_tables.hpp"
#include "child.hpp"

namespace table_memory {

using namespace test;
using job = streaming::job<float, mx::adagrad>;

int peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<int>(usage.ru_maxrss >> 10);
}

/// What `work` returns in a process whose peak of memory starts afresh.
int in_child(mx::detail::function_ref<int()> work) {
  const int status = status_of_child([&] { return std::clamp(work() + 2, 2, 255); });
  REQUIRE((WIFEXITED(status) && WEXITSTATUS(status) >= 2));
  return WEXITSTATUS(status) - 2;
}

TEST_CASE("saves and restores of a chain need little memory beside the table") {
  constexpr mx::index_t width = 256;
  constexpr int table_mib = 125;
  const folder dir(line(1));
  const int saving_mib = in_child([&] {
    job run(line(2), mx::table_options{}, width);
    const mx::checkpoint_series series(dir.path(), {.full_every = 2});
    int grown = 0;
    for (const mx::index_t step : {1, 2}) {
      for (std::int64_t first = 0; first < 64000 / step; first += 1000) run.step(iota<std::int64_t>(1000, first));
      const int before = peak_mib();
      series.save(step, run.items(), {.chunk_bytes = 4 << 20, .buffer_bytes = 1 << 20});
      grown += peak_mib() - before;
    }
    return grown;
  });
  CHECK(saving_mib < table_mib / 5);

  for (const int devices : {2, 3}) {
    const int restoring_mib = in_child([&] {
      const int before = peak_mib();
      job run(line(devices), mx::table_options{}, width);
      mx::restore(mx::checkpoint(dir / "step_2"), run.items());
      return peak_mib() - before;
    });
    CAPTURE(devices);
    CHECK((restoring_mib > table_mib / 2 && restoring_mib < table_mib * 11 / 10 + 64));
  }
}

}  // namespace table_memory

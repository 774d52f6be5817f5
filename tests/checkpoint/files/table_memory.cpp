// A save holds no copy of a table, and a restore none of its files.

#include <malloc.h>

#include <fstream>
#include <string>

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

/// The MiB of this process that ask for huge pages.
int advised_mib() {
  std::ifstream mappings("/proc/self/smaps");
  long kib = 0;
  long total = 0;
  for (std::string text; std::getline(mappings, text);) {
    if (text.starts_with("Size:")) kib = std::stol(text.substr(5));
    if (text.starts_with("VmFlags:") && text.find(" hg") != std::string::npos) total += kib;
  }
  return static_cast<int>(total >> 10);
}

TEST_CASE("a table and its checkpoint leave no huge pages in the heap, where a byte would take one") {
  const folder dir(line(1));
  const int left_mib = in_child([&] {
    // Large blocks then come from the heap and stay in it, as they may once a program has freed some.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    const int before = advised_mib();
    {
      job run(line(1), mx::table_options{}, 256);
      run.step(iota<std::int64_t>(4000));
      mx::save_checkpoint(dir / "saved", 0, run.items());
      mx::restore(mx::checkpoint(dir / "saved"), run.items());
    }
    return advised_mib() - before;
  });
  CHECK(left_mib == 0);
}

}  // namespace table_memory

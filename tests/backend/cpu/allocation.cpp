#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <random>
#include <vector>

#include "support/counting_new.hpp"
#include "support/lookup.hpp"

namespace test::allocation {

TEST_CASE("in steady state a lookup allocates nothing, and its scratch stays under twice the output") {
  constexpr mx::index_t count = 4000;
  constexpr mx::index_t width = 64;
  const auto mesh = line(3);
  auto rings =
      mx::per_device(mesh, [](auto& device) { return mx::make_ring<std::int64_t, std::uint32_t, x>(device, width); });
  auto ids = mx::empty<std::int64_t, mx::spec<x>>(mesh, {3 * count});
  auto rows = mx::empty<std::uint32_t, mx::spec<x, mx::none>>(mesh, {3 * count, width});
  const auto look_up = mx::shard_map([&](auto& device, auto mine, auto out) {
    mx::ring_lookup(rings[device], mine, row_of_key{device.id()}, mx::into(out));
  });
  std::mt19937_64 random(1);
  std::vector<std::int64_t> batch(3 * count);
  for (int round = 0; round < 20; ++round) {
    std::ranges::generate(batch, [&] { return static_cast<std::int64_t>(random() % 10000); });
    mx::shard(batch, mx::into(ids));
    const long before = heap_allocations();
    look_up(ids, mx::into(rows));
    const long allocated = heap_allocations() - before;
    CHECK((allocated > 0) == (round == 0));
  }
  CHECK((values_of(rows) == serial_lookup<std::uint32_t>(std::vector<std::vector<std::int64_t>>{batch}, width, 3)));
  CHECK(rings[0].scratch_bytes() < 2 * count * width * sizeof(std::uint32_t));
}

TEST_CASE("a small sum or gather into a buffer allocates nothing") {
  const auto mesh = line(GENERATE(2, 3));
  const auto allocated_by = [&](int calls) {
    const long before = heap_allocations();
    mx::shard_map(mesh, [&](auto& device) {
      const auto values = mx::zeros<float>(device, 4);
      const auto sums = mx::zeros<float>(device, 4);
      const auto all = mx::zeros<float>(device, mesh.size(), 4);
      for (int i = 0; i < calls; ++i) {
        mx::psum<x>(device, values, mx::into(sums));
        mx::all_gather<x>(device, values, mx::into(all));
      }
    })();
    return heap_allocations() - before;
  };
  allocated_by(1);
  CHECK(allocated_by(100) == allocated_by(0));
}

/// The process's writable private memory, touched or not.
inline mx::index_t data_bytes() {
  std::ifstream sizes("/proc/self/statm");
  mx::index_t pages = 0;
  for (int field = 0; field < 6; ++field) sizes >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST_CASE("a pool keeps a dropped array's memory until it is told to give it back") {
  constexpr mx::index_t bytes = 256 << 20;
  const auto mesh = line(2);
  const mx::index_t before = data_bytes();
  (void)mx::empty<char, mx::spec<x>>(mesh, {bytes});
  CHECK(data_bytes() > before + bytes * 7 / 8);
  mesh.release_unused_memory();
  CHECK(data_bytes() < before + bytes / 8);
}

TEST_CASE("unreplicate allocates nothing") {
  const auto array = mx::shard<mx::spec<mx::none>>(line(2), iota<int>(4));
  const long before = heap_allocations();
  const auto local = mx::unreplicate(array);
  const long allocated = heap_allocations() - before;
  CHECK(allocated == 0);
  CHECK(local(3) == 3);
}

}  // namespace test::allocation

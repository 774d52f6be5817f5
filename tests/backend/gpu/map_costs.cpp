// What a map asks of a GPU: its sectors, the bytes that each thread has in flight, and its banks of shared memory.

#include <set>
#include <vector>

#include "backend/gpu/links.hpp"
#include "gpu_costs/map_costs.hpp"

namespace test::map_costs {

namespace detail = mx::detail;
using mx::index_t;

SUITE_CASE("maps touch few more sectors than they must") {
  const auto all = bench::maps::count_maps();
  CHECK(all.size() == 45);
  for (const auto& map : all) {
    CAPTURE(map.name);
    CHECK(map.sectors_vs_least >= 1);
    CHECK(map.sectors_vs_least <= (map.loads_in_vain ? 1.51 : bench::maps::sector_budget));
  }
}

constexpr int h100_multiprocessors = 132;

/// An input and an output with `bytes` an element.
std::vector<detail::array_walk> two_arrays(index_t bytes, int alignment) {
  alignas(512) static std::byte places[2][512];
  const bool slices = bytes != alignment;
  return {{places[0], bytes, {bytes}, alignment, true, slices, false},
          {places[1], bytes, {bytes}, alignment, true, slices, true}};
}

TEST_CASE("a large map gives a thread 16-byte words, and a multiprocessor at least 48 KiB in flight") {
  for (const int bytes : {1, 2, 4, 8, 16}) {
    CAPTURE(bytes);
    detail::dims sizes = detail::make_dims(1 << 26);
    const auto plan = detail::plan_runs(two_arrays(bytes, bytes), sizes, 16 / bytes, false, h100_multiprocessors);
    CHECK(plan.words);
    CHECK(2048 * sizes[0] * bytes / plan.shape.blocks / plan.shape.threads >= 48 << 10);
  }
}

TEST_CASE("a small map gives each element a thread") {
  detail::dims sizes = detail::make_dims(100'000);
  const auto plan = detail::plan_runs(two_arrays(4, 4), sizes, 4, false, h100_multiprocessors);
  CHECK(plan.shape.blocks * plan.shape.threads >= 100'000);
}

TEST_CASE("a warp reads one column of its rows from 32 different banks") {
  for (index_t width = 2; width <= 128; ++width) {
    CAPTURE(width);
    detail::tile tiles[2];
    const auto plan = detail::plan_tiles(two_arrays(4 * width, 4), detail::make_dims(1 << 20),
                                         {.shared_bytes = 48 << 10, .multiprocessors = h100_multiprocessors}, tiles);
    CHECK(plan.shape.shared_bytes <= 48 << 10);
    for (const detail::tile& tile : tiles) {
      std::set<unsigned> banks;
      for (unsigned lane = 0; lane < 32; ++lane) banks.insert(tile.layout.place_of_row(lane) / 4 % 32);
      CHECK(banks.size() == 32);
    }
  }
}

/// It leaves no room for a tile.
struct reverse_in_own_memory {
  template <class Group>
  __device__ void operator()(Group group, mx::view<const int, 1> in, mx::view<int, 1> out) const {
    __shared__ int rows[12'200];
    int* row = rows + 40 * (index_t{threadIdx.x} - group.rank());
    row[group.rank()] = in(group.rank());
    group.sync();
    out(group.rank()) = row[group.size() - 1 - group.rank()];
  }
};

SUITE_CASE("a cooperative function may declare nearly all of a block's shared memory") {
  const std::vector<int> values = iota<int>(400);
  const auto mesh = line(1);
  auto out = mx::empty<int, mx::spec<x, mx::none>>(mesh, {100, 4});
  mx::pmap<x>(mesh, mx::cooperative(reverse_in_own_memory{}))(matrix(values, 100, 4), mx::into(out));
  std::vector<int> expected = values;
  for (int& value : expected) value ^= 3;
  CHECK(values_of(out) == expected);
}

}  // namespace test::map_costs

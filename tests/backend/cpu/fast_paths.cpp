// Inputs that reach the corners of the CPU's inner loops.

#include <cstdint>
#include <numeric>
#include <vector>

#include "support/lookup.hpp"

namespace test::fast_paths {

constexpr std::uint64_t inverse_of(std::uint64_t odd) {
  std::uint64_t inverse = 1;
  for (int step = 0; step < 6; ++step) inverse *= 2 - odd * inverse;
  return inverse;
}

/// The `k`th of the keys whose hash is all ones, which sends each to the table's last slot with the same tag.
std::int64_t colliding_key(std::uint64_t k) {
  const std::uint64_t folded = ~k * inverse_of(0xd6e8feb86659fd93ULL);
  return static_cast<std::int64_t>((folded ^ folded >> 32) * inverse_of(0x9e3779b97f4a7c15ULL));
}

TEST_CASE("keys with the same hash are told apart, and each is fetched once") {
  constexpr int keys = 300;
  std::vector<std::vector<std::int64_t>> ids(1);
  for (int i = 0; i < 2000; ++i) ids[0].push_back(colliding_key(i * 7 % keys));
  REQUIRE(mx::detail::table_slot(ids[0][1], 32) == mx::detail::no_id);
  mx::index_t fetched = 0;
  const auto rows = mx::shard_map<ragged_rows>([&](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 2);
    return mx::ring_lookup(ring, mine, mx::on_stream([&](auto asked, auto out, auto stream) {
                             fetched += asked.extent(0);
                             serve_batch(asked, out, stream, 0);
                           }));
  })(deal(line(1), ids));
  CHECK(fetched == keys);
  CHECK(values_of(rows) == serial_lookup<std::uint32_t>(ids, 2, 1));
}

TEST_CASE("a sum too large for the cache is right, wherever its result starts") {
  constexpr int count = (4 << 20) + 77;
  const int offset = GENERATE(0, 1);
  std::vector<int> wrong(2);
  mx::shard_map(line(2), [&](auto& device) {
    const auto values = mx::empty<int>(device, count);
    std::iota(values.begin(), values.end(), device.id());
    const auto sums = mx::zeros<int>(device, count + 1).rows(offset, offset + count);
    mx::psum<x>(device, values, mx::into(sums));
    for (int i = 0; i < count; ++i) wrong[device.id()] += sums.data()[i] == 2 * i + 1 ? 0 : 1;
  })();
  CHECK(wrong == std::vector{0, 0});
}

struct i : mx::axis<"i"> {};
struct j : mx::axis<"j"> {};

TEST_CASE("an xmap result too large for the cache is right") {
  constexpr int rows = 14000;
  constexpr int columns = 304;
  std::vector<int> values(std::size_t{rows} * columns);
  std::iota(values.begin(), values.end(), 0);
  const auto in = mx::shard<mx::spec<x, mx::none>>(line(1), mx::view<const int, 2>(values.data(), rows, columns));
  using both = mx::named<i, j>;
  const auto out = mx::xmap<mx::in_names<both>, mx::out_names<both>>([](auto value) { return value + 1; })(in);
  std::iota(values.begin(), values.end(), 1);
  CHECK((values_of(out) == values));
}

}  // namespace test::fast_paths

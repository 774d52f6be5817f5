// Overlap is shown by order, not by time: a transfer that had not landed when the functor began lands before it
// returns. If transfers and the functor took turns, in either order, that could not happen.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "support/lookup.hpp"

namespace test::overlap {

/// The limit only turns a hang into a failure.
bool comes_true(const std::atomic<bool>& flag) {
  const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(200);
  while (!flag && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
  return flag;
}

TEST_CASE("rows land while the device that sent them is inside its lookup") {
  // Device 1 asks device 0 for keys 0, 2 and 4, one a chunk, and serves its own three between the chunks.
  const std::vector<std::vector<std::int64_t>> ids{{}, {0, 2, 4, 1, 3, 5}};
  std::atomic<bool> serving_second = false;
  std::atomic<bool> landed = false;
  bool landed_early = true;
  bool landed_meanwhile = false;
  const auto rows = mx::shard_map<ragged_rows>([&](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, {.chunk_rows = 1});
    auto out = mx::zeros<std::uint32_t>(device, mine.size(), 1);
    const auto lookup = [&](std::int64_t key, mx::view<std::uint32_t, 1> row) {
      row_of_key{device.id()}(key, row);
      if (key == 2) {
        serving_second = true;
        landed_meanwhile = comes_true(landed);
      } else if (key == 3) {
        landed_early = !comes_true(serving_second) || out.data()[0] != 0;
      } else if (key == 5) {
        landed = out.data()[0] == cell(0, 0, 0);
      }
    };
    mx::ring_lookup(ring, mine, lookup, mx::into(out));
    return out;
  })(deal(line(2), ids));
  CHECK(!landed_early);
  CHECK(landed_meanwhile);
  CHECK(values_of(rows) == serial_lookup<std::uint32_t>(ids, 1, 2));
}

TEST_CASE("a piece lands while the device that sent it is inside its functor") {
  std::atomic<bool> inside = false;
  std::atomic<bool> landed = false;
  bool landed_early = true;
  bool landed_meanwhile = false;
  mx::shard_map([&](auto& device, auto rows) {
    auto out = mx::zeros<int>(device, 2);
    const auto on_piece = [&](mx::ring_piece<int, 1> piece, auto /*stream*/) {
      if (device.id() == 0 && piece.source == 0) {
        inside = true;
        landed_meanwhile = comes_true(landed);
      } else if (device.id() == 1 && piece.source == 1) {
        landed_early = !comes_true(inside) || out.data()[0] != 0;
      } else if (device.id() == 1) {
        landed = piece.rows(0) == 2;
      }
    };
    mx::ring_all_to_all_v<x>(device, rows, std::vector<mx::index_t>{1, 1}, mx::on_stream(on_piece), mx::into(out));
  })(mx::shard<mx::spec<x>>(line(2), iota<int>(4, 1)));
  CHECK(!landed_early);
  CHECK(landed_meanwhile);
}

}  // namespace test::overlap

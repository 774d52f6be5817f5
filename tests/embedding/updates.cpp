// What one step does with 16-bit rows, repeated keys and several legs.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "tables.hpp"

namespace test::updates {

constexpr mx::adagrad unit_rate{.learning_rate = 1};

/// Rows that start at `start`, after `steps` default SGD steps with `gradient`.
template <class T>
floats after_steps(line_device& device, const key_list& keys, mx::index_t width, float start, float gradient, int steps,
                   std::uint64_t seed = 0) {
  auto table = make_table<T>(device, width, {.seed = seed});
  assign(device, table, keys, floats(keys.size() * width, start));
  const auto asked = mx::to_device(device, keys);
  const auto gradients = upload_rows<float>(device, floats(keys.size() * width, gradient), std::ssize(keys), width);
  for (int step = 0; step < steps; ++step) table.update(asked, gradients);
  return find(device, table, keys);
}

inline double mean_of(const floats& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

SUITE_CASE("steps below half a unit in the last place still move 16-bit rows", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const floats rows = after_steps<mx::bfloat16>(device, {1, 2}, 16, 0.05F, 0.1F, 1000);
    // A step's error is at most 2^-13 on average, so 1,000 have a deviation below 0.004.
    CHECK(std::abs(mean_of(rows) + 0.05) < 0.002);
    for (const float value : rows) CHECK(std::abs(value + 0.05) < 0.015);

    // One step of a quarter of a unit, away from zero and towards it, in half's normal range and below it.
    const key_list keys = iota<std::int64_t>(512);
    for (const auto& [start, unit] :
         {std::pair{1.5F, 0x1p-10F}, std::pair{-1.5F, 0x1p-10F}, std::pair{0.0F, 0x1p-24F}}) {
      const floats once = after_steps<mx::half>(device, keys, 8, start, 250 * unit, 1);
      const auto moved = std::ranges::count(once, start - unit);
      CHECK(moved + std::ranges::count(once, start) == 4096);
      CHECK(std::abs(moved - 1024) < 110);  // four deviations
    }
  });
}

SUITE_CASE("rounding depends only on the seed, the key, the column and the step", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const auto run = [&](const key_list& keys, mx::index_t width, std::uint64_t seed) {
      const floats rows = after_steps<mx::bfloat16>(device, keys, width, 1, 2, 20, seed);
      return floats(rows.end() - width, rows.end() - width + 15);
    };
    const floats alone = run({7}, 16, 0);
    CHECK(run({3, 9, 7}, 16, 0) == alone);
    CHECK(run({7}, 15, 0) == alone);
    CHECK(run({7}, 16, 1) != alone);
    CHECK(run({8}, 16, 0) != alone);

    constexpr float infinity = std::numeric_limits<float>::infinity();
    for (const float exact : {1.0F, 0.0F, -65504.0F, infinity})
      CHECK(after_steps<mx::half>(device, {1}, 64, exact, 0, 3) == floats(64, exact));
    CHECK(after_steps<mx::half>(device, {1}, 64, 65504, -8000, 3) == floats(64, 65504));
    CHECK(std::isnan(after_steps<mx::half>(device, {1}, 1, 1, std::numeric_limits<float>::quiet_NaN(), 1)[0]));
  });
}

SUITE_CASE("update sums the gradients of a repeated key, and steps it once", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 1, {.initial_range = 0}, unit_rate);
    update(device, table, {7, 8, 7}, {3, 5, -4});
    CHECK(find(device, table, {7, 8}) == floats{1, -1});
    CHECK(table.steps() == 1);

    // Beside 2^24, a float would lose each of the ones.
    for (const mx::index_t width : {3, 8}) {
      auto plain = make_table(device, width, {.initial_range = 0}, mx::sgd{1});
      key_list keys(3003);
      for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<std::int64_t>(i % 3);
      floats gradients(keys.size() * width, 1);
      std::fill_n(gradients.begin(), width, 0x1p24F);
      update(device, plain, keys, gradients);
      CHECK(find(device, plain, {0}) == floats(width, -0x1p24F - 1000));
      CHECK(find(device, plain, {1, 2}) == floats(2 * width, -1001));
    }
  });
}

SUITE_CASE("legs that update one table make one step, on the sums of them all") {
  const auto mesh = line(2);
  std::vector<floats> rows(2);
  std::vector<std::int64_t> steps(2);
  on_each(mesh, [&](line_device& device) {
    const auto make_ring = [&] { return mx::make_ring<std::int64_t, float, x>(device, 1); };
    auto first = make_ring();
    auto second = make_ring();
    auto third = make_ring();
    auto shared = make_table(device, 1, {.initial_range = 0}, unit_rate);
    auto other = make_table(device, 1, {.initial_range = 0}, unit_rate);
    // Device 1 gets keys from both legs of the shared table, and device 0 from the last alone.
    const auto ids = [&](const key_list& keys) { return mx::to_device(device, keys); };
    const auto column = [&](const floats& values) { return upload_rows<float>(device, values, std::ssize(values), 1); };
    mx::ring_push(mx::leg(first, ids({7, 1}), column({3, 2}), shared.updater()),
                  mx::leg(second, ids({7}), column({9}), other.updater()),
                  mx::leg(third, ids({2, 7, 3}), column({-1, -4, 1}), shared.updater()));
    floats& mine = rows[device.id()];
    mine = download_rows(device, mx::ring_lookup(first, ids({1, 2, 3, 7}), shared.finder()));
    mine.push_back(download_rows(device, mx::ring_lookup(second, ids({7}), other.finder()))[0]);
    steps[device.id()] = shared.steps();
  });
  for (const int d : local_ids(mesh)) {
    CHECK(rows[d] == floats{-1, 1, -1, 1, -1});
    CHECK(steps[d] == 1);
  }
}

}  // namespace test::updates

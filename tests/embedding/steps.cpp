// A training step through a table's own functors, which keep its entries with the routing and update as they sum.

#include <algorithm>
#include <map>
#include <random>
#include <string>

#include "tables.hpp"

namespace test::steps {

/// What happens to a table between a lookup and its push.
enum class meddling { none, only_found, erased, cleared, grown, other_ring, last = other_ring };

/// Small integers, so that every sum is exact in any order.
inline float gradient_of(int device, std::size_t id, mx::index_t column) {
  return static_cast<float>((device + 3 * id + column) % 5) - 1;
}

struct trial {
  mx::index_t width;
  mx::ring_options options;
  meddling between;
  std::vector<key_list> ids;
};

/// Two steps of SGD at a rate of 1, from zeros.
void check_steps(const line_mesh& mesh, const trial& t) {
  const int n = mesh.size();
  std::vector<floats> gradients(n);
  std::map<std::int64_t, floats> sums;
  for (int d = 0; d < n; ++d) {
    for (std::size_t i = 0; i < t.ids[d].size(); ++i) {
      floats& sum = sums.try_emplace(t.ids[d][i], t.width).first->second;
      for (mx::index_t j = 0; j < t.width; ++j) sum[j] += gradients[d].emplace_back(gradient_of(d, i, j));
    }
  }
  std::vector<floats> second(n);
  std::vector<floats> after(n);
  on_each(mesh, [&](line_device& device) {
    const int d = device.id();
    auto ring = mx::make_ring<std::int64_t, float, x>(device, t.width, t.options);
    auto other = mx::make_ring<std::int64_t, float, x>(device, t.width, {.chunk_rows = 11, .peers_per_step = 2});
    auto table = make_table(device, t.width, {.initial_range = 0}, mx::sgd{1});
    const key_list strangers = iota<std::int64_t>(30, 1'000'000);
    key_list owned;
    for (const std::int64_t key : strangers) owned.push_back(key * n + d);
    insert(device, table, owned);
    const auto back = upload_rows<float>(device, gradients[d], std::ssize(t.ids[d]), t.width);
    const auto routing = mx::route_ids(ring, mx::to_device(device, t.ids[d]));

    t.between == meddling::only_found ? mx::ring_lookup(ring, routing, table.finder())
                                      : mx::ring_lookup(ring, routing, table.inserter());
    if (t.between == meddling::erased) table.erase(mx::to_device(device, owned));  // The last entries fill the holes.
    if (t.between == meddling::cleared) table.clear();
    if (t.between == meddling::grown) table.reserve(3 * table.capacity());
    mx::ring_push(t.between == meddling::other_ring ? other : ring, routing, back, table.updater());

    second[d] = download_rows(device, mx::ring_lookup(ring, routing, table.inserter()));
    mx::ring_push(ring, routing, back, table.updater());
    after[d] = download_rows(device, mx::ring_lookup(other, routing, table.finder()));
  });
  CAPTURE(n, t.width, t.options.chunk_rows, t.options.peers_per_step, t.options.deduplicate, t.between);
  for (const int d : local_ids(mesh)) {
    floats expected;
    for (const std::int64_t key : t.ids[d]) {
      for (const float sum : sums[key]) expected.push_back(-sum);
    }
    CHECK((second[d] == expected));
    for (float& value : expected) value *= 2;
    CHECK((after[d] == expected));
  }
}

SUITE_CASE("a push updates the right rows, whatever has become of the table since the lookup") {
  std::mt19937_64 random(11);
  constexpr int kinds = static_cast<int>(meddling::last) + 1;
  for (const int n : counts({1, 2, 4})) {
    const auto mesh = line(n);
    for (int round = 0; round < (simulated || under_mpi() ? kinds : 10 * kinds); ++round) {
      trial t{.width = std::array{1, 4, 7, 136}[random() % 4],
              .options = {.chunk_rows = std::array{0, 13, 30}[random() % 3],
                          .peers_per_step = static_cast<int>(random() % 3),
                          .deduplicate = random() % 5 != 0},
              .between = static_cast<meddling>(round % kinds),
              .ids = std::vector<key_list>(n)};
      for (key_list& list : t.ids) {
        list.resize(random() % 6 == 0 ? 0 : 100 + random() % 200);
        std::ranges::generate(list, [&] { return static_cast<std::int64_t>(random() % (1 + random() % 300)) - 1; });
      }
      check_steps(mesh, t);
    }
  }
}

// On a GPU these keys span a few tiles, or so many that a block sums them, and start anywhere within a tile.
SUITE_CASE("hot keys of every length are summed whole") {
  std::mt19937_64 random(12);
  key_list ids;
  std::int64_t key = 0;
  for (const int length : {1024, 1025, 63, 2047, 1, 128, 2049, 5, 3300, 64, 65, 1100})
    ids.insert(ids.end(), length, key++);
  check_steps(line(1), {3, {}, meddling::none, {ids}});
  std::ranges::shuffle(ids, random);
  check_steps(line(2), {4, {.chunk_rows = 2}, meddling::none, {ids, {3, 8, 8}}});
}

SUITE_CASE("a leg reads the right rows of a table that a later leg grows", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto first = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto second = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto table = make_table(device, 1, {.initial_range = 0});
    assign(device, table, {1, 2, 3}, {1, 2, 3});
    const auto erasing =
        mx::on_stream([&](mx::view<const std::int64_t, 1> keys, mx::view<float, 2> rows, platform::stream) {
          table.erase(mx::to_device(device, key_list{1}));
          table.find_or_insert(keys, mx::into(rows));
        });
    const auto rows = mx::ring_lookup(mx::leg(first, mx::to_device(device, key_list{3, 9, 2, 3}), table.finder()),
                                      mx::leg(second, mx::to_device(device, iota<std::int64_t>(99, 100)), erasing));
    CHECK(download_rows(device, std::get<0>(rows)) == floats{3, 0, 2, 3});

    auto wide = mx::make_ring<std::int64_t, float, x>(device, 2);
    const auto ids = mx::to_device(device, key_list{3});
    CHECK_ERROR(mx::ring_lookup(wide, ids, table.finder()), "rows have width 2", "table's have 1");
    CHECK_ERROR(mx::ring_push(wide, ids, mx::zeros<float>(device, 1, 2), table.updater()), "rows have width 2");
  });
}

SUITE_CASE("bags with wrong offsets are an error by the next wait, and move no row", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto table = make_table(device, 1, {}, mx::sgd{1});
    assign(device, table, {1, 2, 3}, {1, 2, 3});
    const auto routing = mx::route_ids(ring, mx::to_device(device, key_list{1, 2, 3}));
    const auto ones = upload_rows<float>(device, floats(2, 1), 2, 1);
    const auto push = [&](const std::vector<int>& offsets) {
      const auto starts = mx::to_device(device, offsets);
      mx::ring_push(ring, routing, mx::make_bags(device, starts, mx::pooling::mean), ones, table.updater());
      device.synchronize();
    };
    CHECK_ERROR(push({0, 700, 3}), "offset 2 is 3");
    CHECK_ERROR(push({0, 1, 2}), "ring_push", "end at 2", "3 ids");
    CHECK(find(device, table, {1, 2, 3}) == floats{1, 2, 3});
    push({0, 1, 3});
    CHECK(find(device, table, {1, 2, 3}) == floats{0, 1.5F, 2.5F});
  });
}

SUITE_CASE("the error of wrong offsets leaves a table whole, if an erasure is the next to wait", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 1);
    assign(device, table, {1, 2, 3}, {1, 2, 3});
    REQUIRE(table.size() == 3);
    const auto first = mx::to_device(device, key_list{1});
    const auto offsets = mx::to_device(device, std::vector{0, 700, 3});
    CHECK_ERROR((mx::make_bags(device, offsets), table.erase(first)), "offset 2 is 3");
    CHECK(find(device, table, {1, 2, 3}) == floats{1, 2, 3});
    CHECK(table.erase(first) == 1);
    CHECK(table.size() == 2);
  });
}

SUITE_CASE("a table that is younger than the routing may have a cap on only one device") {
  const auto mesh = line(2);
  std::vector<floats> rows(2);
  const auto push_into_room_for = [&](std::size_t keys) {
    on_each(mesh, [&](line_device& device) {
      auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
      const auto routing = mx::route_ids(ring, mx::to_device(device, iota<std::int64_t>(10)));
      mx::table_options options = device.id() == 1 ? capped(keys, mx::full_policy::report) : mx::table_options{};
      options.initial_range = 0;
      auto table = make_table(device, 1, options, mx::sgd{1});
      mx::ring_push(ring, routing, upload_rows<float>(device, floats(10, 1), 10, 1), table.updater());
      rows[device.id()] = download_rows(device, mx::ring_lookup(ring, routing, table.finder()));
    });
  };
  push_into_room_for(5);
  for (const int d : local_ids(mesh)) CHECK(rows[d] == floats(10, -2));
  CHECK_ERROR(push_into_room_for(4), "table of device 1 is full");
}

}  // namespace test::steps

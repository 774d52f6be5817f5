// Eviction, expiry and admission.

#include <algorithm>
#include <cmath>
#include <list>
#include <random>
#include <unordered_map>

#include "plain_table.hpp"

namespace test::streams {

SUITE_CASE("a large table evicts only old keys, and hits nearly as often as exact LRU", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const std::size_t most = simulated ? 5000 : 30000;
    table_type table = make_table(device, 1, holding(most, {.when_full = mx::full_policy::evict}));
    // Its entries lie in another order.
    table_type twin = make_table(device, 1, table.options());
    std::mt19937_64 random(3);
    std::list<std::int64_t> order;
    std::unordered_map<std::int64_t, std::list<std::int64_t>::iterator> places;
    std::unordered_map<std::int64_t, int> last_use;
    double exact_hits = 0;
    for (int round = 0; round < (simulated ? 24 : 600); ++round) {
      key_list keys(500);
      for (std::int64_t& key : keys)
        key = static_cast<std::int64_t>(std::exp(std::generate_canonical<double, 53>(random) * 17));
      insert(device, table, keys);
      insert(device, twin, {keys.rbegin(), keys.rend()});
      for (const std::int64_t key : keys) exact_hits += places.contains(key) ? 1 : 0;
      for (const std::int64_t key : keys) {
        if (places.contains(key)) order.erase(places[key]);
        places[key] = order.insert(order.begin(), key);
        last_use[key] = round;
      }
      for (; order.size() > most; order.pop_back()) places.erase(order.back());
      const key_list went = table.take_evicted();
      REQUIRE(twin.take_evicted() == went);
      const int older_half = (round + last_use[order.back()]) / 2;
      CHECK(std::ranges::all_of(went, [&](std::int64_t key) { return last_use[key] <= older_half; }));
      CHECK(present(device, table, went).empty());
    }
    const mx::table_statistics counted = table.statistics();
    CHECK(counted.evictions > most / 5);
    CHECK(table.size() == static_cast<index_t>(most));
    CHECK(std::abs(static_cast<double>(counted.hits) - exact_hits) <
          0.01 * static_cast<double>(counted.hits + counted.misses));
  });
}

SUITE_CASE("a large table finds the few keys that a batch leaves free", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, holding(6000, {.when_full = mx::full_policy::evict}));
    insert(device, table, iota<std::int64_t>(6000));
    CHECK_THROWS_WITH(insert(device, table, iota<std::int64_t>(6001, 20)), Catch::Contains("6001 distinct keys"));
    insert(device, table, iota<std::int64_t>(6000, 20));
    CHECK(table.take_evicted() == iota<std::int64_t>(20));
  });
}

SUITE_CASE("a large table's idle keys expire a few at a time, and none early", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const index_t idle = simulated ? 9000 : 200'000;
    table_type table = make_table(device, 1, holding(0, {.expire_after = 2}));
    insert(device, table, iota<std::int64_t>(idle + 10));
    table.set_steps(1000);
    key_list went;
    for (int step = 0; step < 4 + idle / 4096; ++step) {
      update(device, table, iota<std::int64_t>(10, idle), floats(10, 1));
      const key_list some = table.take_evicted();
      CHECK(std::ssize(some) <= (step < 2 ? 0 : 5120));
      went.insert(went.end(), some.begin(), some.end());
    }
    std::ranges::sort(went);
    CHECK((went == iota<std::int64_t>(idle)));
    CHECK(present(device, table, iota<std::int64_t>(idle + 10)) == iota<std::int64_t>(10, idle));
  });
}

SUITE_CASE("a key that awaits its push does not expire", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, holding(0, {.expire_after = 1}), mx::sgd{1});
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
    assign(device, table, {1, 2}, {5, 5});
    const auto routing = mx::route_ids(ring, mx::to_device(device, key_list{1}));
    const auto rows = mx::ring_lookup(ring, routing, table.inserter());
    for (int step = 0; step < 3; ++step) update(device, table, {9}, {1});
    CHECK(table.take_evicted() == key_list{2});
    mx::ring_push(ring, routing, upload_rows<float>(device, {1}, 1, 1), table.updater());
    CHECK(find(device, table, {1}) == floats{4});
  });
}

SUITE_CASE("a collection's backward uses its keys, however long ago their forward was", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const std::vector<mx::table_config> tables{{.name = "a", .width = 1, .options = holding(0, {.expire_after = 1})}};
    const std::vector<mx::feature_config> features{{.table = "a"}};
    layer_type layer =
        mx::make_embedding_collection<std::int64_t, float, x>(device, tables, features, mx::rowwise_adagrad{});
    const auto offsets = mx::to_device(device, key_list{0, 1});
    const auto one = upload_rows<float>(device, {1}, 1, 1);
    const auto first = layer.route(mx::to_device(device, key_list{1}), offsets);
    const auto second = layer.route(mx::to_device(device, key_list{2}), offsets);
    layer.forward(first);
    layer.forward(second);
    layer.backward(first, one);
    layer.backward(second, one);
    CHECK(layer.table("a").take_evicted() == key_list{1});
  });
}

SUITE_CASE("expiry keeps up with lookups that bring far more keys than the steps", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const index_t brought = simulated ? 9000 : 30000;
    table_type table = make_table(device, 1, {.expire_after = 1});
    for (index_t step = 0; step < (simulated ? 6 : 12); ++step) {
      insert(device, table, iota<std::int64_t>(brought, step * brought));
      update(device, table, {-1}, {1});
    }
    CHECK(table.size() < 2 * brought);
  });
}

SUITE_CASE("expiry reads little of an index that is far larger than the table", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const key_list many = iota<std::int64_t>(simulated ? 20000 : 200'000);
    for (int way = 0; way < (simulated ? 1 : 3); ++way) {
      table_type table = make_table(device, 1, {.expire_after = 1});
      way == 0 ? table.reserve(std::ssize(many)) : assign(device, table, many, values_for(many));
      if (way == 1) table.erase(mx::to_device(device, many));
      if (way == 2) table.clear();
      insert(device, table, iota<std::int64_t>(5000));
      for (int step = 0; step < 2; ++step) update(device, table, {-1}, {1});
      // All are due, so this is also the share of the index that the step has read.
      CHECK(table.statistics().expirations < 1500);
    }
  });
}

SUITE_CASE("an update counts for admission only if no lookup awaits its step", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, holding(0, {.admit_after = 2}));
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
    const auto one = upload_rows<float>(device, {1}, 1, 1);
    for (const std::int64_t key : {1, 2, 3})
      mx::ring_lookup(ring, mx::to_device(device, key_list{key}), table.inserter());
    for (const std::int64_t key : {1, 2})
      mx::ring_push(ring, mx::to_device(device, key_list{key}), one, table.updater());
    update(device, table, {3}, {1});
    CHECK(table.size() == 0);

    // Pushes that follow no lookup count by themselves.
    for (const std::int64_t key : {2, 4, 4, 5})
      mx::ring_push(ring, mx::to_device(device, key_list{key}), one, table.updater());
    CHECK(present(device, table, {1, 2, 3, 4, 5}) == key_list{2, 4});
  });
}

SUITE_CASE("admission in little memory lets in no key early, and a frequent one soon", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, {.admit_after = 2, .admission_bytes = 4096});
    const std::size_t before = table.memory_bytes();
    for (index_t round = 0; round < 30; ++round) {
      key_list keys = iota<std::int64_t>(150, 1000 * (round + 1));
      keys.insert(keys.end(), 3, round / 3);
      insert(device, table, keys);
    }
    CHECK(present(device, table, iota<std::int64_t>(10)) == iota<std::int64_t>(10));
    CHECK(table.size() == 10);
    CHECK(table.memory_bytes() == before);
  });
}

SUITE_CASE("a key counts once for admission in each step, whichever devices bring it") {
  for (const int n : counts({1, 3})) {
    const auto mesh = line(n);
    std::vector<floats> seen(n);
    on_each(mesh, [&](line_device& device) {
      table_type table = make_table(device, 1, holding(0, {.admit_after = 3}), mx::sgd{1});
      auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
      // Key 4 comes in every step, and key 5 from the second on.
      for (const key_list& ids : {key_list{4, 4}, {4, 5}, {4, 5}, {4, 5}, {4, 5}}) {
        const auto routing = mx::route_ids(ring, mx::to_device(device, ids));
        seen[device.id()] = download_rows(device, mx::ring_lookup(ring, routing, table.inserter()));
        mx::ring_push(ring, routing, upload_rows<float>(device, {1, 1}, 2, 1), table.updater());
      }
    });
    for (const int d : local_ids(mesh)) CHECK(seen[d] == floats{static_cast<float>(-2 * n), static_cast<float>(-n)});
  }
}

SUITE_CASE("wrong policies are refused", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    CHECK_ERROR(make_table(device, 1, {.when_full = mx::full_policy::evict_least_frequent}), "needs max_bytes");
    CHECK_ERROR(make_table(device, 1, {.expire_after = -1}), "expire_after is -1");
    CHECK_ERROR(make_table(device, 1, {.admit_after = 0}), "admit_after is 0", "1 to 255");
    CHECK_ERROR(make_table(device, 1, {.admit_after = 2, .admission_bytes = 8}), "admission_bytes is 8");
    CHECK_ERROR(make_table(device, 1, {.max_bytes = 100, .admit_after = 2}), "beside 64 for admission");
    CHECK_ERROR(make_table(device, 1).take_evicted(), "set table_options::list_evicted");
    const std::vector<mx::table_config> declared{
        {.name = "day", .width = 1, .rows = 7, .options = {.expire_after = 5}}};
    const std::vector<mx::feature_config> features{{.table = "day"}};
    CHECK_ERROR(
        (mx::make_embedding_collection<std::int64_t, float, x>(device, declared, features, mx::rowwise_adagrad{})),
        "\"day\" declares its rows, so it cannot expire");
  });
}

}  // namespace test::streams

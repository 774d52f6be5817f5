#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <random>
#include <unordered_map>

#include "tables.hpp"

namespace test::table {

using limits = std::numeric_limits<std::int64_t>;

SUITE_CASE("no key value is reserved", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const key_list keys{-1, -2, -3, 0, limits::min(), limits::max()};
    auto table = make_table(device, 1);
    CHECK(present(device, table, keys).empty());
    CHECK(find(device, table, keys) == floats(6, 0));
    assign(device, table, keys, iota<float>(6, 1));
    table.reserve(1000);
    CHECK(table.size() == 6);
    CHECK(find(device, table, keys) == iota<float>(6, 1));
    CHECK(table.erase(mx::to_device(device, key_list{-1, limits::min(), -1, 7})) == 2);
    CHECK(find(device, table, keys) == floats{0, 2, 3, 4, 0, 6});
    table.clear();
    CHECK(table.size() == 0);
    CHECK(present(device, table, keys).empty());
  });
}

SUITE_CASE("a find too large for the cache is right, with zeros for missing keys", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    constexpr int width = 64;
    constexpr int held = 100;
    auto table = make_table(device, width);
    assign(device, table, iota<std::int64_t>(held), iota<float>(mx::index_t{held} * width, 1));
    key_list keys;
    floats expected;
    for (int i = 0; i < 17000; ++i) {
      const int key = i * 7 % (held + 3);
      keys.push_back(key);
      for (int j = 0; j < width; ++j) expected.push_back(key < held ? static_cast<float>(key * width + j + 1) : 0);
    }
    const auto rows = upload_rows<float>(device, floats(expected.size(), -1), std::ssize(keys), width);
    table.find(mx::to_device(device, keys), mx::into(rows));
    CHECK((download_rows(device, rows) == expected));
  });
}

using model = std::unordered_map<std::int64_t, floats>;

template <class Table>
model exported(line_device& device, const Table& table) {
  model entries;
  for (mx::index_t first = 0; first < table.size(); first += 100) {
    const mx::index_t count = std::min<mx::index_t>(100, table.size() - first);
    const auto keys = mx::empty<std::int64_t>(device, count);
    const auto rows = mx::empty<typename Table::value_type>(device, count, table.width());
    table.export_entries(first, mx::into(keys), mx::into(rows));
    const floats values = download_rows(device, rows);
    auto row = values.begin();
    for (const std::int64_t key : mx::to_host(device, keys)) {
      entries[key].assign(row, row + table.width());
      row += table.width();
    }
  }
  return entries;
}

template <class T>
void check_against_map(line_device& device, mx::index_t width, int rounds) {
  std::mt19937_64 random(width);
  auto table = make_table<T>(device, width, {.seed = 5});
  auto only_inserted = make_table<T>(device, width, {.seed = 5});
  model expected;
  const auto rows_of = [&](const key_list& keys) {
    floats rows;
    for (const std::int64_t key : keys) {
      const floats row = expected.contains(key) ? expected[key] : floats(width, 0);
      rows.insert(rows.end(), row.begin(), row.end());
    }
    return rows;
  };
  for (int round = 0; round < rounds; ++round) {
    key_list keys(random() % 8 == 0 ? 0 : random() % 120);
    const std::uint64_t spread = 20 + 600 * round / rounds;
    for (std::int64_t& key : keys) key = static_cast<std::int64_t>((random() % spread - 9) << (random() % 2 * 54));
    const std::uint64_t operation = random() % 4;
    CAPTURE(width, round, operation);
    if (operation == 0) {
      const floats fresh = insert(device, only_inserted, keys);
      for (mx::index_t i = 0; i < std::ssize(keys); ++i)
        expected.try_emplace(keys[i], fresh.begin() + i * width, fresh.begin() + (i + 1) * width);
      CHECK(insert(device, table, keys) == rows_of(keys));
    } else if (operation == 1) {
      floats rows(keys.size() * width);
      for (float& value : rows) value = static_cast<float>(random() % 200);
      for (mx::index_t i = 0; i < std::ssize(keys); ++i)
        expected[keys[i]].assign(rows.begin() + i * width, rows.begin() + (i + 1) * width);
      assign(device, table, keys, rows);
    } else if (operation == 2) {
      mx::index_t erased = 0;
      for (const std::int64_t key : keys) erased += static_cast<mx::index_t>(expected.erase(key));
      CHECK(table.erase(mx::to_device(device, keys)) == erased);
    } else {
      CHECK(find(device, table, keys) == rows_of(keys));
    }
  }
  CHECK(table.capacity() > 128);
  CHECK(table.size() == std::ssize(expected));
  CHECK(exported(device, table) == expected);
}

SUITE_CASE("random operations agree with std::unordered_map through growth and erasure", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    for (const mx::index_t width : {1, 6, 36}) check_against_map<float>(device, width, simulated ? 80 : 2000);
    // A GPU's warp goes over these rows many times, in words of 16, 8 and 4 bytes.
    for (const mx::index_t width : {1420, 354, 355}) check_against_map<float>(device, width, 24);
    check_against_map<mx::half>(device, 5, simulated ? 80 : 500);
  });
}

SUITE_CASE("a result too large for the cache has the same rows", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 64);
    assign(device, table, {0, 1}, iota<float>(128, 1));
    key_list keys(20000);
    floats expected;
    for (std::int64_t i = 0; i < std::ssize(keys); ++i) {
      keys[i] = i % 3;
      for (int j = 0; j < 64; ++j) expected.push_back(keys[i] == 2 ? 0 : static_cast<float>(64 * keys[i] + j + 1));
    }
    CHECK((find(device, table, keys) == expected));
  });
}

SUITE_CASE("a new row depends only on its key and the seed", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 8, {.seed = 3, .initial_range = 2});
    const floats rows = insert(device, table, iota<std::int64_t>(500));
    CHECK(std::ranges::min(rows) >= -2);
    CHECK(std::ranges::max(rows) <= 2);
    CHECK(std::abs(std::accumulate(rows.begin(), rows.end(), 0.0) / 4000) < 0.06);
    CHECK(std::abs(std::inner_product(rows.begin(), rows.end(), rows.begin(), 0.0) / 4000 - 4.0 / 3) < 0.06);

    const floats last(rows.end() - 8, rows.end());
    auto same = make_table(device, 8, {.capacity = 77, .seed = 3, .initial_range = 2});
    auto other = make_table(device, 8, {.seed = 4, .initial_range = 2});
    CHECK(insert(device, same, {499}) == last);
    CHECK(insert(device, other, {499}) != last);
  });
}

SUITE_CASE("a full table says so, loses nothing, and answers a miss", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const mx::table_options options = capped(40, mx::full_policy::report);
    auto table = make_table(device, 1, options);
    REQUIRE(table.max_size() == 40);
    const floats rows = insert(device, table, iota<std::int64_t>(39));
    check_mentions(message_of<mx::table_full>([&] { insert(device, table, {1, 100, 101}); }), "is full", "39 keys",
                   "2 more", "max_bytes = 1760");
    CHECK(table.size() == 39);
    insert(device, table, key_list(90, 100));
    CHECK(table.size() == 40);
    CHECK(table.memory_bytes() <= options.max_bytes);
    CHECK(find(device, table, iota<std::int64_t>(300, 101)) == floats(300, 0));
    CHECK(insert(device, table, iota<std::int64_t>(39)) == rows);

    // Erased slots must not use up the free ones at which a miss ends.
    for (std::int64_t key = 100; key < 200; ++key) {
      table.erase(mx::to_device(device, key_list{key}));
      insert(device, table, {key + 1});
    }
    CHECK(present(device, table, iota<std::int64_t>(300, 39)) == key_list{200});
  });
}

SUITE_CASE("a capped table evicts the keys that were used longest ago", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 1, capped(64, mx::full_policy::evict));
    auto roomy = make_table(device, 1);
    REQUIRE(table.max_size() == 64);
    const key_list all = iota<std::int64_t>(200);
    std::mt19937_64 random(1);
    std::map<std::int64_t, int> last_use;
    std::uint64_t evicted = 0;
    for (int round = 0; round < (simulated ? 60 : 1000); ++round) {
      key_list keys(1 + random() % 20);
      for (std::int64_t& key : keys) key = static_cast<std::int64_t>(random() % all.size());
      const bool inserts = random() % 3 != 0;
      const floats rows = find(device, table, keys, inserts);
      if (inserts) CHECK(rows == insert(device, roomy, keys));
      for (const std::int64_t key : keys) {
        if (inserts || last_use.contains(key)) last_use[key] = round;
      }
      // Views count as calls, and spread the times over more than one pass of the search.
      for (int i = 0; i < 700; ++i) table.device_view();

      const key_list kept = present(device, table, all);
      int oldest_kept = round;
      for (const std::int64_t key : kept) oldest_kept = std::min(oldest_kept, last_use.at(key));
      const std::size_t gone = std::erase_if(last_use, [&](const auto& entry) {
        if (std::ranges::binary_search(kept, entry.first)) return false;
        CHECK(entry.second <= oldest_kept);
        CHECK(entry.second < round);
        return true;
      });
      evicted += gone;
      if (gone > 0) CHECK(kept.size() > 60);
    }
    CHECK(evicted > 100);
    CHECK(table.evicted() == evicted);
    check_mentions(message_of<mx::table_full>([&] { insert(device, table, iota<std::int64_t>(65)); }),
                   "65 distinct keys", "holds 64 keys");
    CHECK(table.size() == std::ssize(last_use));
  });
}

SUITE_CASE("keys that share an owner are balanced and do not cluster in its table", "[one-process]") {
  constexpr int devices = 8;
  constexpr int count = 16000;
  std::vector<key_list> owned(devices);
  for (std::int64_t k = 0; k < count; ++k) owned[mx::hash_partitioner{}(8 * k, devices)].push_back(8 * k);
  for (const key_list& keys : owned) CHECK(std::abs(std::ssize(keys) - count / devices) < count / devices / 12);

  key_list multiples = iota<std::int64_t>(count / devices);
  for (std::int64_t& key : multiples) key *= devices;
  on_each(line(1), [&](line_device& device) {
    for (const key_list& keys : {owned[0], owned[7], multiples}) {
      auto table = make_table(device, 1, {.capacity = std::ssize(keys)});
      insert(device, table, keys);
      const mx::detail::index_page page = mx::detail::access::state(table).arrays().index.page_of(0);
      const auto slots =
          mx::to_host(device, mx::borrow(device, mx::view<mx::detail::index_slot, 1>(page.slots, page.size)));
      mx::index_t steps = 0;
      for (std::uint32_t slot = 0; slot < page.size; ++slot)
        steps +=
            slots(slot).entry == mx::detail::no_id ? 0 : (slot + page.size - page.home(slots(slot).hash)) % page.size;
      // Random keys at half load lie 0.5 slots from home on average.
      CHECK(steps < std::ssize(keys) * 2 / 3);
    }
  });
}

struct double_rows {
  mx::embedding_view<std::int64_t, float> table;

  MESHAX_DEVICE void operator()(mx::index_t key) const {
    float* row = table.find(key);
    for (mx::index_t j = 0; row != nullptr && j < table.width(); ++j) row[j] *= 2;
  }
};

SUITE_CASE("a caller's kernel reads and writes rows through a view", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 2);
    assign(device, table, {1, 3, 9}, {1, 2, 3, 4, 5, 6});
    launch(device.stream(), 5, double_rows{table.device_view()});
    CHECK(find(device, table, {1, 3, 9}) == floats{2, 4, 6, 8, 5, 6});
  });
}

SUITE_CASE("a use through a view protects a key, and an old view never ages one", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 1, capped(4, mx::full_policy::evict));
    for (const std::int64_t key : {1, 0, 2, 3}) insert(device, table, {key});
    const auto old = table.device_view();
    launch(device.stream(), 2, double_rows{old});
    find(device, table, {3});
    find(device, table, {0});
    launch(device.stream(), 1, double_rows{old});
    insert(device, table, {4});
    CHECK(present(device, table, iota<std::int64_t>(4)) == key_list{0, 1, 3});
    insert(device, table, {5, 6});
    CHECK(present(device, table, iota<std::int64_t>(4)) == key_list{0});
  });
}

struct first_column {
  mx::embedding_view<std::int64_t, float> table;

  MESHAX_HOST_DEVICE void operator()(std::int64_t key, mx::view<float, 1> row) const { row(0) = table.find(key)[0]; }
};

SUITE_CASE("many threads use one key of an evicting table at once", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 1, capped(1000, mx::full_policy::evict));
    key_list keys(300);
    for (std::size_t i = 0; i < keys.size(); ++i) keys[i] = static_cast<std::int64_t>(i % 3);
    const floats rows = insert(device, table, keys);
    CHECK(insert(device, table, keys) == rows);
    CHECK(find(device, table, keys) == rows);
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, {.deduplicate = false});
    const auto served = mx::ring_lookup(ring, mx::to_device(device, keys), first_column{table.device_view()});
    CHECK(download_rows(device, served) == rows);
    CHECK(table.size() == 3);
  });
}

#ifdef MESHAX_TEST_GPU
SUITE_CASE("a table's call is ordered on the caller's stream") {
  on_each(line(1), [](line_device& device) {
    const auto stream = mx::detail::make_stream(false);
    auto table = make_table(device, 2);
    assign(device, table, {1}, {1, 2});
    const auto keys = mx::to_device(device, key_list{1});
    const auto rows = mx::empty<float>(device, 1, 2);
    device.synchronize();
    launch(stream.get(), 2, double_rows{table.device_view()});
    table.find(keys, mx::into(rows), stream.get());
    launch(stream.get(), 2, double_rows{table.device_view()});
    table.erase(keys, stream.get());
    CHECK(download_rows(device, rows) == floats{2, 4});
  });
}
#endif

SUITE_CASE("32-bit keys find the rows that their 64-bit values do", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto narrow = mx::make_embedding_table<std::int32_t, float>(device, 2);
    auto wide = make_table(device, 2);
    const auto rows = mx::empty<float>(device, 40, 2);
    narrow.find_or_insert(mx::to_device(device, iota<std::int32_t>(40, -20)), mx::into(rows));
    CHECK(download_rows(device, rows) == insert(device, wide, iota<std::int64_t>(40, -20)));
  });
}

SUITE_CASE("exported rows and state let another table carry on", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const mx::adam settings{.learning_rate = 0.1};
    auto table = make_table(device, 3, {}, settings);
    update(device, table, {4, -4}, {1, 2, 3, 4, 5, 6});
    const auto keys = mx::empty<std::int64_t>(device, 2);
    const auto rows = mx::empty<float>(device, 2, 3);
    const auto state = mx::empty<float>(device, 2, table.state_width());
    table.export_entries(0, mx::into(keys), mx::into(rows), mx::into(state), device.stream());

    auto restored = make_table(device, 3, {.seed = 9}, settings);
    auto without_state = make_table(device, 3, {}, settings);
    restored.assign(keys, rows, state);
    without_state.assign(keys, rows);
    for (auto* each : {&table, &restored, &without_state}) {
      each->set_steps(1);
      update(device, *each, {-4, 4}, {-1, 1, 0, 2, 0, -9});
    }
    CHECK(find(device, restored, {4, -4}) == find(device, table, {4, -4}));
    CHECK(find(device, without_state, {4, -4}) != find(device, table, {4, -4}));
  });
}

SUITE_CASE("a table names what is wrong with its arguments", "[one-process]") {
  on_each(line(1, {.checked = true}), [](line_device& device) {
    CHECK_ERROR(make_table(device, 0), "row width is 0");
    CHECK_ERROR(make_table(device, 1, {.capacity = -1}), "capacity is -1");
    CHECK_ERROR(make_table(device, 1, {.max_bytes = 10}), "max_bytes is 10", "needs 44");
    CHECK_ERROR(make_table(device, 1, {.capacity = 3, .max_bytes = 100}), "room for 3 keys", "holds 2 keys");
    CHECK_ERROR(make_table(device, 1, {.when_full = mx::full_policy::evict}), "needs max_bytes");
    CHECK_ERROR(make_table(device, 1, {}, mx::sgd{-1}), "learning_rate is -1");
    CHECK_ERROR(make_table(device, 1, {}, mx::adam{.beta2 = 1}), "beta is 1");
    CHECK_ERROR(make_table(device, 1, {}, mx::adam{.epsilon = 0}), "epsilon must be above zero");
    auto table = make_table(device, 2);
    const auto keys = mx::to_device(device, key_list{1, 2, 1});
    const auto rows = mx::zeros<float>(device, 3, 2);
    CHECK_ERROR(table.find(keys, mx::into(rows.rows(0, 2))), "find", "(2, 2)", "3 keys need (3, 2)");
    CHECK_ERROR(table.export_entries(0, mx::into(keys), mx::into(rows)), "3 entries", "table of 0 keys");
    CHECK_ERROR(table.update(keys, rows.rows(0, 2)), "update", "gradients is (2, 2)", "3 keys need (3, 2)");
    CHECK(table.steps() == 0);
  });
}

}  // namespace test::table

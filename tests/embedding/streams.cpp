// Tables that meet new keys for ever: growth, eviction, expiry and admission, beside a plain model.

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <memory_resource>
#include <optional>
#include <random>
#include <set>
#include <unordered_map>

#include "tables.hpp"

namespace test::streams {

using mx::index_t;
using table_type = mx::embedding_table<std::int64_t, float, platform>;
using layer_type = mx::embedding_collection<std::int64_t, float, line_mesh, mx::rowwise_adagrad>;

/// Options under which a table of one float holds `keys` keys, or any number. Its rows start at zero.
inline mx::table_options holding(std::size_t keys, mx::table_options options, std::size_t state_bytes = 0) {
  const bool tallies = options.expire_after != 0 || options.when_full == mx::full_policy::evict_least_frequent;
  const std::size_t use_bytes = tallies ? 16 : options.when_full == mx::full_policy::evict ? 8 : 0;
  options.admission_bytes = options.admit_after > 1 ? 1 << 18 : 0;
  options.max_bytes = keys == 0 ? 0 : keys * (44 + state_bytes + use_bytes) + options.admission_bytes;
  options.initial_range = 0;
  options.list_evicted = true;
  return options;
}

/// A table as the docs describe it. It is told which keys went, and checks that they were the right ones.
class plain_table {
 public:
  plain_table(const mx::table_options& options, std::size_t most) : options_(options), most_(most) {}

  struct entry {
    float value = 0;
    int time = 0;
    int calls = 0;
    int step = 0;
  };
  std::map<std::int64_t, entry> entries;
  mx::table_statistics counted;

  enum class call { find, insert, update, assign };

  void take(call kind, const key_list& keys, const key_list& went) {
    ++time_;
    const bool counts = kind == call::insert || (kind == call::update && looked_up_ == 0);
    looked_up_ = std::clamp(looked_up_ + (kind == call::insert ? 1 : kind == call::update ? -1 : 0), 0, 64);
    std::set<std::int64_t> added;
    for (const std::int64_t key : std::set(keys.begin(), keys.end())) {
      const auto repeats = static_cast<std::uint64_t>(std::ranges::count(keys, key));
      const bool has = entries.contains(key);
      if (kind == call::find || kind == call::insert) (has ? counted.hits : counted.misses) += repeats;
      if (has) entries[key] = {entries[key].value, time_, entries[key].calls + 1, step_};
      if (has || kind == call::find) continue;
      if (kind == call::assign || options_.admit_after == 1) {
        added.insert(key);
      } else if (counts && ++seen_[key] == options_.admit_after) {
        seen_.erase(key);
        added.insert(key);
      } else if (counts) {
        counted.refusals += repeats;
      }
    }
    const auto excess = static_cast<index_t>(most_ == 0 ? 0 : std::max(entries.size() + added.size(), most_) - most_);
    REQUIRE(std::ssize(went) >= excess);
    evict({went.begin(), went.begin() + excess});
    for (const std::int64_t key : added) entries[key] = {0, time_, 1, step_};
    counted.insertions += added.size();
    CHECK(key_list(went.begin() + excess, went.end()) == (kind == call::update ? end_step() : key_list{}));
  }

  floats rows_of(const key_list& keys) const {
    floats rows;
    for (const std::int64_t key : keys) rows.push_back(entries.contains(key) ? entries.at(key).value : 0);
    return rows;
  }

 private:
  void evict(const key_list& went) {
    const bool by_calls = options_.when_full == mx::full_policy::evict_least_frequent;
    const auto rank = [&](const entry& each) { return std::pair(by_calls ? each.calls : 0, each.time); };
    std::pair highest(0, 0);
    for (const std::int64_t key : went) {
      CHECK(entries.at(key).time < time_);
      highest = std::max(highest, rank(entries.at(key)));
      entries.erase(key);
    }
    CHECK(std::ranges::all_of(
        entries, [&](const auto& kept) { return kept.second.time == time_ || rank(kept.second) >= highest; }));
    counted.evictions += went.size();
    if (!by_calls || (in_era_ += went.size()) < 8 * most_) return;
    in_era_ = 0;
    for (auto& [key, kept] : entries) kept.calls /= 2;
  }

  key_list end_step() {
    ++step_;
    key_list expired;
    for (const auto& [key, kept] : entries) {
      if (options_.expire_after != 0 && step_ - kept.step > options_.expire_after) expired.push_back(key);
    }
    for (const std::int64_t key : expired) entries.erase(key);
    counted.expirations += expired.size();
    return expired;
  }

  mx::table_options options_;
  std::size_t most_;
  std::map<std::int64_t, int> seen_;
  std::size_t in_era_ = 0;
  int time_ = 0;
  int step_ = 0;
  int looked_up_ = 0;
};

inline void check_against_model(line_device& device, std::size_t most, const mx::table_options& given) {
  using call = plain_table::call;
  const mx::table_options options = holding(most, given);
  table_type table = make_table(device, 1, options, mx::sgd{1});
  auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, {.deduplicate = false});
  plain_table model(options, most);
  std::mt19937_64 random(most + options.admit_after);
  for (int round = 0; round < (simulated ? 70 : 1500); ++round) {
    key_list keys(random() % 9 == 0 ? 0 : random() % 40);
    for (std::int64_t& key : keys) key = static_cast<std::int64_t>(random() % (1 + random() % 150) + round / 4) - 20;
    const auto ones = upload_rows<float>(device, floats(keys.size(), 1), std::ssize(keys), 1);
    const auto take = [&](call kind) { model.take(kind, keys, table.take_evicted()); };
    const auto step = [&] {
      take(call::update);
      for (const std::int64_t key : keys) {
        if (model.entries.contains(key)) --model.entries[key].value;
      }
    };
    const std::uint64_t operation = random() % 8;
    CAPTURE(most, options.when_full, options.expire_after, options.admit_after, round, operation);
    if (operation < 3) {
      const floats rows = find(device, table, keys, operation != 0);
      take(operation != 0 ? call::insert : call::find);
      CHECK(rows == model.rows_of(keys));
    } else if (operation == 3) {
      table.update(mx::to_device(device, keys), ones);
      step();
    } else if (operation < 6) {
      const auto routing = mx::route_ids(ring, mx::to_device(device, keys));
      const floats rows = download_rows(device, mx::ring_lookup(ring, routing, table.inserter()));
      take(call::insert);
      CHECK(rows == model.rows_of(keys));
      mx::ring_push(ring, routing, ones, table.updater());
      step();
    } else if (operation == 6) {
      keys.resize(keys.size() / 4);
      assign(device, table, keys, floats(keys.size(), 7));
      take(call::assign);
      for (const std::int64_t key : keys) model.entries[key].value = 7;
    } else {
      keys.resize(keys.size() / 4);
      index_t erased = 0;
      for (const std::int64_t key : keys) erased += static_cast<index_t>(model.entries.erase(key));
      CHECK(table.erase(mx::to_device(device, keys)) == erased);
    }
    REQUIRE(table.size() == std::ssize(model.entries));
  }
  CHECK(table.statistics() == model.counted);
  CHECK((model.counted.evictions > 0) == (most != 0));
  CHECK((model.counted.expirations > 0) == (options.expire_after != 0));
  CHECK((model.counted.refusals > 0) == (options.admit_after > 1));
  const key_list all = iota<std::int64_t>(600, -20);
  CHECK(find(device, table, all) == model.rows_of(all));
}

SUITE_CASE("random operations agree with a plain model under each policy", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    check_against_model(device, 50, {.when_full = mx::full_policy::evict});
    check_against_model(device, 45, {.when_full = mx::full_policy::evict_least_frequent});
    check_against_model(device, 0, {.expire_after = 3});
    check_against_model(device, 0, {.admit_after = 3});
    check_against_model(device, 48, {.when_full = mx::full_policy::evict, .expire_after = 4, .admit_after = 2});
  });
}

inline floats values_for(const key_list& keys) {
  floats values;
  for (const std::int64_t key : keys) values.push_back(static_cast<float>(key + 1));
  return values;
}

struct note_address {
  mx::embedding_view<std::int64_t, float> table;
  std::uintptr_t* addresses;

  MESHAX_DEVICE void operator()(index_t key) const {
    addresses[key] = reinterpret_cast<std::uintptr_t>(table.find(key));
  }
};

SUITE_CASE("growth moves no row and loses no key, stays under the cap, and takes little more than the keys need",
           "[one-process]") {
  on_each(line(1), [](line_device& device) {
    // Past 72,000 keys the index has several pages, and on a CPU, calls come between their moves.
    const index_t most = simulated ? 80'000 : 1'300'000;
    const index_t batch = simulated ? 8000 : 5000;
    const mx::table_options options = holding(platform::on_host ? most : 0, {});
    table_type table = make_table(device, 1, options);
    const auto addresses = [&] {
      const auto all = mx::empty<std::uintptr_t>(device, 100);
      launch(device.stream(), 100, note_address{table.device_view(), all.data()});
      const auto copied = mx::to_host(device, all);
      return std::vector(copied.begin(), copied.end());
    };
    for (index_t key = 0; key < 100; key += 10) insert(device, table, iota<std::int64_t>(10, key));
    const auto at_first = addresses();
    for (index_t first = 0; first < most; first += batch) {
      const key_list keys = iota<std::int64_t>(batch, first);
      assign(device, table, keys, values_for(keys));
      const key_list again = iota<std::int64_t>(50, 100 + first / 3);
      REQUIRE(table.erase(mx::to_device(device, again)) == 50);
      REQUIRE(present(device, table, again).empty());
      assign(device, table, again, values_for(again));
      CHECK(table.memory_bytes() <= static_cast<std::size_t>(table.size() * (12 + 44) + (index_t{36} << 20)));
      if (options.max_bytes != 0) CHECK(table.memory_bytes() <= options.max_bytes);
    }
    CHECK(table.size() == most);
    const key_list all = iota<std::int64_t>(most);
    CHECK((find(device, table, all) == values_for(all)));
    CHECK(addresses() == at_first);

    const auto keys = mx::empty<std::int64_t>(device, most - 7);
    const auto rows = mx::empty<float>(device, most - 7, 1);
    table.export_entries(7, mx::into(keys), mx::into(rows));
    const auto exported = mx::to_host(device, keys);
    CHECK((download_rows(device, rows) == values_for({exported.begin(), exported.end()})));
  });
}

SUITE_CASE("the first new key after an exact reservation adds little memory", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1024);
    table.reserve(simulated ? 64 : 65536);
    const std::size_t before = table.memory_bytes();
    for (index_t first = 0, room = table.capacity(); first <= room; first += 64)
      insert(device, table, iota<std::int64_t>(64, first));
    CHECK(table.memory_bytes() > before);
    CHECK(table.memory_bytes() <= before + (std::size_t{17} << 20));
  });
}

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

SUITE_CASE("a collection's tables keep the keys that plain tables do, on each device", "[collection]") {
  const std::vector<std::pair<std::size_t, mx::table_options>> policies{
      {24, {.when_full = mx::full_policy::evict}},
      {26, {.when_full = mx::full_policy::evict_least_frequent}},
      {0, {.expire_after = 2}},
      {25, {.when_full = mx::full_policy::evict, .expire_after = 9, .admit_after = 2}}};
  std::vector<mx::table_config> tables{{.name = "declared", .width = 1, .rows = 500}};
  std::vector<mx::feature_config> features{{.table = "declared"}};
  for (const auto& [most, options] : policies) {
    tables.push_back({.name = std::to_string(tables.size()), .width = 1, .options = holding(most, options, 4)});
    features.push_back({.table = tables.back().name});
  }
  constexpr int samples = 8;
  struct record {
    std::vector<key_list> went;
    floats rows;
    std::vector<mx::table_statistics> counted;
  };
  const auto ids_of = [&](int step, int device) {
    std::mt19937_64 random(step * 10 + device);
    key_list ids(samples * features.size());
    for (std::int64_t& id : ids) id = static_cast<std::int64_t>(random() % (1 + random() % 120)) + 2 * step;
    return ids;
  };
  const int steps = simulated ? 16 : 150;
  for (const int n : counts({1, 3})) {
    const auto mesh = line(n);
    std::vector<record> records(n);
    on_each(mesh, [&](line_device& device) {
      layer_type layer =
          mx::make_embedding_collection<std::int64_t, float, x>(device, tables, features, mx::rowwise_adagrad{});
      record& own = records[device.id()];
      const auto offsets = mx::to_device(device, iota<std::int64_t>(samples * std::ssize(features) + 1));
      const auto ones = upload_rows<float>(device, floats(samples * features.size(), 1), samples, std::ssize(features));
      const auto note = [&] {
        for (auto& table : layer.tables().subspan(1)) own.went.push_back(table.take_evicted());
      };
      for (int step = 0; step < steps; ++step) {
        const auto batch = layer.route(mx::to_device(device, ids_of(step, device.id())), offsets);
        layer.forward(batch);
        note();
        layer.backward(batch, ones);
        const floats rows = download_rows(device, layer.evaluate(batch));
        own.rows.insert(own.rows.end(), rows.begin(), rows.end());
        note();
      }
      for (const auto& table : layer.tables()) own.counted.push_back(table.statistics());
    });
    for (const int d : local_ids(mesh)) {
      CHECK(records[d].counted[0] == mx::table_statistics{});
      for (std::size_t t = 1; t < tables.size(); ++t) {
        plain_table model(tables[t].options, policies[t - 1].first);
        for (int step = 0; step < steps; ++step) {
          CAPTURE(n, d, t, step);
          key_list arrived;
          for (int sender = 0; sender < n; ++sender) {
            const key_list ids = ids_of(step, sender);
            for (const std::int64_t id : std::set(&ids[t * samples], &ids[t * samples] + samples)) {
              if (mx::hash_partitioner{}(id, n) == d) arrived.push_back(id);
            }
          }
          model.take(plain_table::call::insert, arrived, records[d].went[2 * step * policies.size() + t - 1]);
          // A backward with the forward's entries is no further use.
          model.take(plain_table::call::update, {}, records[d].went[(2 * step + 1) * policies.size() + t - 1]);
          const key_list ids = ids_of(step, d);
          for (int b = 0; b < samples; ++b) {
            const std::int64_t id = ids[t * samples + b];
            const bool trained = records[d].rows[(step * samples + b) * tables.size() + t] != 0;
            if (mx::hash_partitioner{}(id, n) == d) CHECK(trained == model.entries.contains(id));
          }
        }
        CHECK(records[d].counted[t] == model.counted);
        CHECK(model.counted.evictions + model.counted.expirations > 0);
      }
    }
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

#ifdef MESHAX_TEST_GPU
SUITE_CASE("a destroyed table's memory goes back to the driver at the next wait", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    const auto free_after_wait = [&] {
      device.synchronize();
      std::size_t free = 0;
      std::size_t total = 0;
      REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
      return free;
    };
    std::optional<table_type> table = make_table(device, 1024, {.capacity = simulated ? 8192 : 65536});
    const std::size_t bytes = table->memory_bytes();
    const std::size_t before = free_after_wait();
    table.reset();
    CHECK(free_after_wait() >= before + bytes / 2);
  });
}
#else
/// It counts the bytes in use, and fails once when told to.
struct watched_memory {
  std::size_t in_use = 0;
  std::size_t peak = 0;
  int fails_in = -1;  // allocations

  void* allocate(std::size_t bytes, std::size_t alignment) {
    if (fails_in >= 0 && fails_in-- == 0) throw std::bad_alloc();
    peak = std::max(peak, in_use += bytes);
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void deallocate(void* data, std::size_t bytes, std::size_t alignment) {
    in_use -= bytes;
    std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
  }

  line_mesh mesh() {
    return line(1, {.cpu_allocator = [this](int /*id*/) { return this; }});
  }
};

SUITE_CASE("the allocator never sees much more than max_bytes, whatever steps the index grows by", "[one-process]") {
  watched_memory memory;
  on_each(memory.mesh(), [&](line_device& device) {
    // The index has two pages when it moves to its last size.
    for (const index_t capacity : {1107, 8443, 17000}) {
      const std::size_t before = memory.peak = memory.in_use;
      const mx::table_options options{.capacity = capacity, .max_bytes = 19'000'000};
      auto table = mx::make_embedding_table<std::int32_t, float>(device, 1, mx::sgd{}, options);
      floats rows(500);
      for (std::int32_t first = 0; first < table.max_size() / 4; first += 500)
        table.find_or_insert(iota<std::int32_t>(500, first), mx::into(mx::view<float, 2>(rows.data(), 500, 1)));
      table.reserve(table.max_size());
      CHECK(memory.peak - before <= options.max_bytes + (32 << 10));
    }
  });
}

SUITE_CASE("an update that runs out of memory has changed no row, or the table says that it may have",
           "[one-process]") {
  watched_memory memory;
  on_each(memory.mesh(), [&](line_device& device) {
    const key_list keys = iota<std::int64_t>(100, 40);
    const floats ones(keys.size(), 1);
    for (int allocation = 0; memory.fails_in < 0; ++allocation) {
      CAPTURE(allocation);
      table_type table =
          make_table(device, 1, holding(120, {.when_full = mx::full_policy::evict, .expire_after = 1}), mx::sgd{1});
      update(device, table, iota<std::int64_t>(50), floats(50, 0));
      memory.fails_in = allocation;
      try {
        table.update(keys, matrix(ones, 100, 1));
      } catch (const mx::error&) {
        if (table.steps() == 1) {
          table.update(keys, matrix(ones, 100, 1));
        } else {
          CHECK_ERROR(table.update(keys, matrix(ones, 100, 1)), "may hold part of a step");
          table.set_steps(2);
        }
      }
      const int left = std::exchange(memory.fails_in, -1);
      CHECK(find(device, table, keys) == floats(keys.size(), -1));
      memory.fails_in = left;
    }
  });
}

SUITE_CASE("keys that were chosen to fill a page of the index are an error, and no hang", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    table_type table = make_table(device, 1, {.capacity = 2 * mx::detail::index_page_slots});
    key_list keys;
    for (std::int64_t key = 0; std::ssize(keys) < mx::detail::index_page_slots; ++key) {
      if (mx::detail::index_hash(key) < mx::detail::all_hashes / 4) keys.push_back(key);
    }
    std::int64_t last = keys.back() + 1;
    while (mx::detail::index_hash(last) >= mx::detail::all_hashes / 4) ++last;
    insert(device, table, keys);
    CHECK(table.erase(key_list{keys[0], last, keys[0]}) == 1);
    CHECK(present(device, table, {keys[0], keys[1], last}) == key_list{keys[1]});
    CHECK_ERROR(insert(device, table, {keys[0], last}), "has lost keys");
    table.clear();
    insert(device, table, {last});
    CHECK(table.size() == 1);
  });
}
#endif

}  // namespace test::streams

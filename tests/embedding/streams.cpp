// Tables and collections that meet new keys for ever, beside a plain model.

#include <random>
#include <set>

#include "plain_table.hpp"

namespace test::streams {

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
    for (std::int64_t& id : ids) id = static_cast<std::int64_t>(random() % (1 + random() % 120)) + index_t{2} * step;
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
          model.take(plain_table::call::insert, arrived, records[d].went[2 * policies.size() * step + t - 1]);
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

}  // namespace test::streams

// What lookups and pushes do when a table has reached its cap.

#include <algorithm>
#include <memory>
#include <string>

#include "tables.hpp"

namespace test::full_tables {

using ring_type = mx::ring<std::int64_t, float, platform>;
using table_type = mx::embedding_table<std::int64_t, float, platform>;

inline ring_type make_ring(line_device& device, mx::index_t chunk_rows = 0) {
  return mx::make_ring<std::int64_t, float, x>(device, 1, {.chunk_rows = chunk_rows});
}

/// A table with room for `keys` keys, whose rows start at 0 and step by minus the gradient.
inline table_type room_for(line_device& device, std::size_t keys, mx::full_policy policy = mx::full_policy::evict) {
  mx::table_options options = capped(keys, policy);
  options.initial_range = 0;
  return make_table(device, 1, options, mx::sgd{1});
}

inline auto column_of(line_device& device, mx::index_t count, float value) {
  return upload_rows<float>(device, floats(count, value), count, 1);
}

/// The message of the table_full that `f` throws on this device.
inline std::string complaint_of(mx::detail::function_ref<void()> f) {
  try {
    f();
  } catch (const mx::table_full& cause) {
    return cause.what();
  }
  return "(nothing was thrown)";
}

SUITE_CASE("a lookup evicts none of its batch's keys, whichever chunk, device or leg brings them") {
  enum class way { inserter, own_functor, two_legs, own_leg };
  for (const int n : counts({1, 5})) {
    const auto mesh = line(n);
    for (const way how : {way::inserter, way::own_functor, way::two_legs, way::own_leg}) {
      const mx::index_t count = mx::index_t{19} * n;
      std::vector<floats> rows(n);
      std::vector<std::uint64_t> evicted(n);
      on_each(mesh, [&](line_device& device) {
        auto ring = make_ring(device, 4);
        auto second = make_ring(device, 4);
        auto table = room_for(device, 40);
        // The trained keys are the oldest of a full table. The device ahead asks for them, so they arrive last.
        key_list own(40);
        key_list trained(19);
        key_list fresh(20);
        for (std::int64_t i = 0; i < 40; ++i) own[i] = i * n + device.id();
        for (std::int64_t i = 0; i < 19; ++i) trained[i] = i * n + (device.id() + n - 1) % n;
        for (std::int64_t i = 0; i < 20; ++i) fresh[i] = (100 + i) * n + device.id();
        assign(device, table, key_list(own.begin(), own.begin() + 19), floats(19, 5));
        insert(device, table, key_list(own.begin() + 19, own.end()));

        key_list both = fresh;
        both.insert(both.end(), trained.begin(), trained.end());
        const auto wrapped = mx::on_stream([&](mx::view<const std::int64_t, 1> keys, mx::view<float, 2> out,
                                               platform::stream) { table.find_or_insert(keys, mx::into(out)); });
        if (how == way::inserter) mx::ring_lookup(ring, mx::to_device(device, both), table.inserter());
        if (how == way::own_functor) mx::ring_lookup(ring, mx::to_device(device, both), wrapped);
        if (how == way::two_legs) {
          mx::ring_lookup(mx::leg(ring, mx::to_device(device, fresh), table.inserter()),
                          mx::leg(second, mx::to_device(device, trained), table.inserter()));
        }
        if (how == way::own_leg) {
          mx::ring_lookup(mx::leg(ring, mx::to_device(device, fresh), table.inserter()),
                          mx::leg(second, mx::to_device(device, trained), wrapped));
        }
        const auto all = mx::to_device(device, iota<std::int64_t>(count));
        rows[device.id()] = download_rows(device, mx::ring_lookup(ring, all, table.finder()));
        evicted[device.id()] = table.evicted();
      });
      CAPTURE(n, how);
      for (const int d : local_ids(mesh)) {
        CHECK(rows[d] == floats(count, 5));
        CHECK(evicted[d] == 20);
      }
    }
  }
}

SUITE_CASE("a batch's keys stay until its push, the end of its routing, or the end of a lookup of ids",
           "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto ring = make_ring(device);
    auto table = room_for(device, 8);
    const key_list batch{0, 1, 2, 3};
    const auto ids = mx::to_device(device, batch);
    std::int64_t next = 100;
    const auto survivors = [&] {
      for (int i = 0; i < 3; ++i, next += 4)
        mx::ring_lookup(ring, mx::to_device(device, iota<std::int64_t>(4, next)), table.inserter());
      return present(device, table, batch);
    };

    assign(device, table, batch, floats(4, 5));
    auto routing = std::make_unique<decltype(mx::route_ids(ring, ids))>(mx::route_ids(ring, ids));
    mx::ring_lookup(ring, *routing, table.inserter());
    CHECK(survivors() == batch);
    check_mentions(complaint_of([&] { insert(device, table, iota<std::int64_t>(5, 50)); }), "9 distinct keys",
                   "await their push", "holds 8 keys");
    mx::ring_push(ring, *routing, column_of(device, 4, 1), table.updater());
    CHECK(find(device, table, batch) == floats(4, 4));
    CHECK(survivors().empty());

    mx::ring_lookup(ring, *routing, table.inserter());
    CHECK(survivors() == batch);
    mx::ring_push(ring, *routing, column_of(device, 4, 1), mx::on_stream([](auto, auto, auto) {}));
    CHECK(survivors().empty());

    mx::ring_lookup(ring, *routing, table.inserter());
    CHECK(survivors() == batch);
    routing.reset();
    CHECK(survivors().empty());

    mx::ring_lookup(ring, ids, table.inserter());
    insert(device, table, iota<std::int64_t>(8, 50));
    CHECK(present(device, table, batch).empty());
  });
}

SUITE_CASE("a batch that cannot fit is an error, and evicts nothing", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto ring = make_ring(device, 2);
    auto table = room_for(device, 8);
    const key_list old = iota<std::int64_t>(8);
    insert(device, table, old);
    const auto ids = mx::to_device(device, iota<std::int64_t>(9, 100));
    check_mentions(complaint_of([&] { mx::ring_lookup(ring, ids, table.inserter()); }), "9 distinct keys",
                   "holds 8 keys");
    CHECK(present(device, table, old) == old);
    mx::ring_lookup(ring, ids.rows(0, 8), table.inserter());
    CHECK(table.evicted() == 8);
  });
}

SUITE_CASE("a leg that leaves no room for the caller's own leg is an error only if they share a table",
           "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto ring = make_ring(device);
    auto second = make_ring(device);
    auto other = room_for(device, 8);
    for (const bool shared : {false, true}) {
      auto table = room_for(device, 8);
      insert(device, table, iota<std::int64_t>(8));
      const auto own =
          mx::on_stream([&](mx::view<const std::int64_t, 1> keys, mx::view<float, 2> out, platform::stream) {
            (shared ? table : other).find_or_insert(keys, mx::into(out));
          });
      const std::string complaint = complaint_of([&] {
        mx::ring_lookup(mx::leg(ring, mx::to_device(device, iota<std::int64_t>(5, 100)), table.inserter()),
                        mx::leg(second, mx::to_device(device, iota<std::int64_t>(4)), own));
      });
      check_mentions(complaint, shared ? "do not fit together" : "nothing was thrown");
    }
  });
}

SUITE_CASE("a lookup that overfills a table that reports inserts none of its chunks", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto ring = make_ring(device, 2);
    auto table = room_for(device, 8, mx::full_policy::report);
    insert(device, table, {0, 1, 2});
    const auto ids = mx::to_device(device, iota<std::int64_t>(9));
    check_mentions(complaint_of([&] { mx::ring_lookup(ring, ids, table.inserter()); }), "has 3 keys", "brings 6 more");
    CHECK(table.size() == 3);
    mx::ring_lookup(ring, ids.rows(0, 8), table.inserter());
    CHECK(table.size() == 8);
  });
}

SUITE_CASE("what a lookup evicts depends neither on its chunks nor on where the entries lie", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    key_list keys = iota<std::int64_t>(3200);
    std::vector<key_list> kept;
    for (const mx::index_t chunk_rows : {70, 0}) {
      auto ring = make_ring(device, chunk_rows);
      auto table = room_for(device, 3200);
      std::ranges::reverse(keys);
      mx::ring_lookup(ring, mx::to_device(device, keys), table.inserter());
      mx::ring_lookup(ring, mx::to_device(device, iota<std::int64_t>(500, 5000)), table.inserter());
      CHECK(table.evicted() == 500);
      kept.push_back(present(device, table, iota<std::int64_t>(3200)));
    }
    CHECK(kept[0].size() == 2700);
    CHECK((kept[0] == kept[1]));
  });
}

SUITE_CASE("a push that does not fit one device's table changes no table on any device") {
  const auto mesh = line(3);
  for (const mx::full_policy policy : {mx::full_policy::report, mx::full_policy::evict}) {
    std::vector<std::string> complaints(3);
    std::vector<floats> seen(3);
    on_each(mesh, [&](line_device& device) {
      auto ring = make_ring(device);
      auto second = make_ring(device);
      const auto uncapped = [&] { return make_table(device, 1, {.initial_range = 0}, mx::sgd{1}); };
      auto roomy = uncapped();
      auto tight = device.id() == 1 ? room_for(device, 4, policy) : uncapped();
      const auto push = [&](mx::index_t count) {
        const auto ids = mx::to_device(device, iota<std::int64_t>(count));
        const auto ones = column_of(device, count, 1);
        mx::ring_push(mx::leg(ring, ids, ones, roomy.updater()), mx::leg(second, ids, ones, tight.updater()));
      };
      const auto note = [&] {
        for (table_type* table : {&roomy, &tight}) {
          seen[device.id()].insert(seen[device.id()].end(),
                                   {find(device, *table, {device.id()})[0], static_cast<float>(table->size()),
                                    static_cast<float>(table->steps())});
        }
      };
      push(9);
      complaints[device.id()] = complaint_of([&] { push(15); });
      note();
      push(12);
      note();
    });
    for (const int d : local_ids(mesh)) {
      check_mentions(complaints[d], "table of device 1 is full", "holds 4 keys", "No device of the ring took the step");
      CHECK(seen[d] == floats{-3, 3, 1, -3, 3, 1, -6, 4, 2, -6, 4, 2});
    }
  }
}

SUITE_CASE("an update in the caller's own functor is taken on all devices or on none") {
  const auto mesh = line(3);
  std::vector<std::string> complaints(3);
  std::vector<floats> seen(3);
  on_each(mesh, [&](line_device& device) {
    auto ring = make_ring(device);
    auto table = room_for(device, device.id() == 1 ? 4 : 100, mx::full_policy::report);
    // Device d takes d steps in each push.
    const auto own =
        mx::on_stream([&](mx::view<const std::int64_t, 1> keys, mx::view<const float, 2> sums, platform::stream) {
          for (int i = 0; i < device.id(); ++i) table.update(keys, sums);
        });
    const auto push = [&](mx::index_t count) {
      mx::ring_push(ring, mx::to_device(device, iota<std::int64_t>(count)), column_of(device, count, 1), own);
    };
    push(9);
    complaints[device.id()] = complaint_of([&] { push(15); });
    push(12);
    seen[device.id()] = {find(device, table, {device.id()})[0], static_cast<float>(table.steps())};
  });
  for (const int d : local_ids(mesh)) {
    check_mentions(complaints[d], "table of device 1 is full", "No device of the ring took the step");
    CHECK(seen[d] == floats{static_cast<float>(-6 * d), static_cast<float>(2 * d)});
  }
}

}  // namespace test::full_tables

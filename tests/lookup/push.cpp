#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <random>

#include "embedding/tables.hpp"
#include "support/lookup.hpp"

namespace test::push {

using sums_by_key = std::multimap<std::int64_t, floats>;

/// An update that notes what it is given.
inline auto recorder(line_device& device, sums_by_key& seen) {
  return mx::on_stream([&](mx::view<const std::int64_t, 1> keys, mx::view<const float, 2> sums, platform::stream) {
    const floats values = download_rows(device, mx::borrow(device, sums));
    auto row = values.begin();
    for (const std::int64_t key : mx::to_host(device, mx::borrow(device, keys))) {
      seen.emplace(key, floats(row, row + sums.extent(1)));
      row += sums.extent(1);
    }
  });
}

struct add_to_table {
  mx::embedding_view<std::int64_t, float> table;

  MESHAX_HOST_DEVICE void operator()(std::int64_t key, mx::view<const float, 1> sum) const {
    table.find(key)[0] += sum(0);
  }
};

SUITE_CASE("a push updates each key once, with its sum over all devices") {
  const auto mesh = line(2);
  const std::vector<key_list> ids{{0, 1, 1, 3, 3}, {0, 1, 2, 2, 3}};
  std::vector<sums_by_key> seen(2);
  std::vector<floats> rows(2);
  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
    const auto routing = mx::route_ids(ring, mx::to_device(device, ids[device.id()]));
    const auto ones = upload_rows<float>(device, floats(5, 1), 5, 1);
    mx::ring_push(ring, routing, ones, recorder(device, seen[device.id()]));
  });
  const std::vector<sums_by_key> sums{{{0, {2}}, {2, {2}}}, {{1, {3}}, {3, {3}}}};
  for (const int d : local_ids(mesh)) CHECK(seen[d] == sums[d]);
  // Repeats were summed before they left: keys 1 and 3 one way, and 0 and 2 the other.
  CHECK(total(mesh, mesh.bytes_moved()) == 4 * (sizeof(std::int64_t) + sizeof(float)));

  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto table = make_table(device, 1, {.initial_range = 0});
    const auto routing = mx::route_ids(ring, mx::to_device(device, ids[device.id()]));
    mx::ring_lookup(ring, routing, table.inserter());
    mx::ring_push(ring, routing, upload_rows<float>(device, floats(5, 1), 5, 1), add_to_table{table.device_view()});
    rows[device.id()] = download_rows(device, mx::ring_lookup(ring, routing, table.finder()));
  });
  const std::vector<floats> updated{{2, 3, 3, 3, 3}, {2, 3, 2, 2, 3}};
  for (const int d : local_ids(mesh)) CHECK(rows[d] == updated[d]);
}

/// Small integers, and bags and weights in powers of two, so that every sum is exact in any order.
MESHAX_HOST_DEVICE inline float stored(std::int64_t key, mx::index_t j) {
  return static_cast<float>(cell(key, j, 0) % 17);
}

struct stored_rows {
  MESHAX_HOST_DEVICE void operator()(std::int64_t key, mx::view<float, 1> row) const {
    for (mx::index_t j = 0; j < row.extent(0); ++j) row(j) = stored(key, j);
  }
};

enum class bagging { none, sum, mean, weighted };

/// One device's input for one table, and its serial answer.
struct batch {
  key_list ids;
  std::vector<mx::index_t> offsets{0};
  floats factors;
  floats gradients;
  floats rows;

  /// With `growing`, the bags have 0, 1, 2 and more ids in turn, which a mean would not divide exactly.
  batch(std::mt19937_64& random, mx::index_t width, bagging kind, std::uint64_t most_ids, bool growing,
        std::map<std::int64_t, floats>& sums) {
    const std::uint64_t wanted = growing ? most_ids : random() % 5 == 0 ? 0 : most_ids / 2 + random() % (most_ids / 2);
    for (int bag = 0; ids.size() < wanted; ++bag) {
      const int length = kind == bagging::none ? 1 : growing ? bag : (1 << random() % 5) / 2;
      for (mx::index_t j = 0; j < width; ++j) gradients.push_back(static_cast<float>(random() % 9) - 4);
      rows.resize(gradients.size());
      for (int i = 0; i < length; ++i) {
        // One key is hot enough to span several of a GPU's teams.
        const std::int64_t key = random() % 3 == 0 ? std::numeric_limits<std::int64_t>::min()
                                                   : static_cast<std::int64_t>(random() % most_ids) - 20;
        const float weight = kind == bagging::weighted ? static_cast<float>(random() % 7) / 2 - 1 : 1;
        ids.push_back(key);
        factors.push_back(kind == bagging::mean ? 1 / static_cast<float>(length) : weight);
        sums[key].resize(width);
        for (mx::index_t j = 0; j < width; ++j) {
          rows.end()[j - width] += factors.back() * stored(key, j);
          sums[key][j] += factors.back() * gradients.end()[j - width];
        }
      }
      offsets.push_back(std::ssize(ids));
    }
  }

  auto bags(line_device& device, bagging kind) const {
    const auto starts = mx::to_device(device, offsets);
    if (kind == bagging::weighted) return mx::make_bags(device, starts, mx::to_device(device, factors));
    return mx::make_bags(device, starts, kind == bagging::mean ? mx::pooling::mean : mx::pooling::sum);
  }
};

/// One table's inputs on all devices, and what came of them.
struct workload {
  mx::index_t width;
  bagging kind;
  mx::ring_options options;
  std::vector<batch> batches;
  std::map<std::int64_t, floats> sums;
  std::vector<floats> rows;
  std::vector<sums_by_key> seen;

  workload(std::mt19937_64& random, int devices, bagging how, std::uint64_t most_ids)
      : width(std::array{1, 3, 8, 35, 136}[random() % (most_ids > 1000 ? 2 : 5)]),
        kind(how),
        options{.chunk_rows = std::array{0, 9, 64}[most_ids > 1000 ? 0 : random() % 3],
                .peers_per_step = static_cast<int>(1 + random() % 3),
                .deduplicate = random() % 4 != 0},
        rows(devices),
        seen(devices) {
    for (int d = 0; d < devices; ++d) batches.emplace_back(random, width, kind, most_ids, false, sums);
  }

  /// Rows of a given width, and bags of every length up to 12.
  workload(std::mt19937_64& random, mx::index_t row_width, bagging how)
      : width(row_width), kind(how), rows(2), seen(2) {
    for (int d = 0; d < 2; ++d) batches.emplace_back(random, width, kind, 78, true, sums);
  }

  auto make_ring(line_device& device) const { return mx::make_ring<std::int64_t, float, x>(device, width, options); }
  auto ids(line_device& device) const { return mx::to_device(device, batches[device.id()].ids); }
  auto bags(line_device& device) const { return batches[device.id()].bags(device, kind); }
  auto gradients(line_device& device) const {
    const batch& mine = batches[device.id()];
    return upload_rows<float>(device, mine.gradients, std::ssize(mine.offsets) - 1, width);
  }

  void check(const line_mesh& mesh) const {
    const int devices = static_cast<int>(batches.size());
    CAPTURE(devices, width, kind, options.chunk_rows, options.peers_per_step, options.deduplicate);
    std::vector<sums_by_key> expected(devices);
    for (const auto& entry : sums) expected[mx::modulo_partitioner{}(entry.first, devices)].insert(entry);
    for (const int d : local_ids(mesh)) {
      CHECK(rows[d] == batches[d].rows);
      CHECK(seen[d] == expected[d]);
    }
  }
};

void look_up_and_push(const line_mesh& mesh, workload& w) {
  on_each(mesh, [&](line_device& device) {
    auto ring = w.make_ring(device);
    const auto routing = mx::route_ids(ring, w.ids(device));
    const auto update = recorder(device, w.seen[device.id()]);
    if (w.kind == bagging::none) {
      mx::ring_push(ring, routing, w.gradients(device), update);
      w.rows[device.id()] = download_rows(device, mx::ring_lookup(ring, routing, stored_rows{}));
    } else {
      const auto bags = w.bags(device);
      w.rows[device.id()] = download_rows(device, mx::ring_lookup(ring, routing, bags, stored_rows{}));
      mx::ring_push(ring, routing, bags, w.gradients(device), update);
    }
  });
  w.check(mesh);
}

SUITE_CASE("random lookups and pushes, plain and pooled, agree with a serial sum") {
  std::mt19937_64 random(8);
  for (const int devices : counts({1, 2, 5})) {
    const auto mesh = line(devices);
    for (int round = 0; round < (simulated || under_mpi() ? 9 : 80); ++round) {
      // The large batch has more ids than one tile of a GPU's sort, and more keys than one pass takes.
      workload w(random, devices, static_cast<bagging>(round % 4), round == 8 && devices < 5 ? 6000 : 200);
      look_up_and_push(mesh, w);
    }
  }
}

struct tenths {
  MESHAX_HOST_DEVICE void operator()(std::int64_t key, mx::view<float, 1> row) const {
    for (mx::index_t j = 0; j < row.extent(0); ++j) row(j) = key == 9 ? 7.0F : 0.1F;
  }
};

SUITE_CASE(
    "the error of a bag's mean and of a hot key's gradient does not grow with their ids, and a mean divides last") {
  // Two hot keys in one bag, and then a bag of sevens, whose shares would not add up to 7.
  constexpr mx::index_t hot = 20'000;
  key_list ids(2 * hot + 41, 9);
  for (mx::index_t i = 0; i < 2 * hot; ++i) ids[i] = i % 2 * 2;
  const std::vector<mx::index_t> offsets{0, 2 * hot, std::ssize(ids)};
  const auto mesh = line(1);
  const auto is_near = [](double exact) {
    return [exact](float value) { return std::abs(value - exact) <= 2e-6 * exact; };
  };
  for (const auto& [width, deduplicate] : {std::pair{4, true}, {3, true}, {1, false}}) {
    CAPTURE(width, deduplicate);
    const mx::index_t columns = width;
    const mx::ring_options options{.deduplicate = deduplicate};
    floats means;
    sums_by_key seen;
    on_each(mesh, [&](line_device& device) {
      auto ring = mx::make_ring<std::int64_t, float, x>(device, columns, options);
      const auto routing = mx::route_ids(ring, mx::to_device(device, ids));
      const auto bags = mx::make_bags(device, mx::to_device(device, offsets), mx::pooling::mean);
      means = download_rows(device, mx::ring_lookup(ring, routing, bags, tenths{}));
      const auto gradients = upload_rows<float>(device, floats(ids.size() * columns, 0.1F), std::ssize(ids), columns);
      mx::ring_push(ring, routing, gradients, recorder(device, seen));
    });
    CHECK(std::all_of(means.begin(), means.begin() + width, is_near(0.1)));
    CHECK(floats(means.begin() + width, means.end()) == floats(width, 7));
    CHECK(seen.size() == 3);
    for (const auto& [key, sum] : seen) CHECK(std::ranges::all_of(sum, is_near(key == 9 ? 4.1 : 0.1 * hot)));
  }
}

SUITE_CASE("a hot key's gradient of doubles is as close, and one that is infinite is no NaN") {
  constexpr mx::index_t hot = 40'000;
  key_list ids(hot + 3000, 1);
  std::fill_n(ids.begin(), hot, 0);
  std::vector<double> gradients(ids.size(), 0.1);
  gradients[hot + 70] = std::numeric_limits<double>::infinity();
  const auto mesh = line(1);
  for (const bool deduplicate : {true, false}) {
    CAPTURE(deduplicate);
    std::map<std::int64_t, double> seen;
    on_each(mesh, [&](line_device& device) {
      auto ring = mx::make_ring<std::int64_t, float, x>(device, 1, {.deduplicate = deduplicate});
      const auto note = [&](mx::view<const std::int64_t, 1> keys, mx::view<const double, 2> sums, platform::stream) {
        const auto values = mx::to_host(device, mx::borrow(device, sums));
        mx::index_t row = 0;
        for (const std::int64_t key : mx::to_host(device, mx::borrow(device, keys))) seen[key] = values(row++, 0);
      };
      mx::ring_push(ring, mx::to_device(device, ids), mx::to_device(device, gradients).reshaped(std::ssize(ids), 1),
                    mx::on_stream(note));
    });
    CHECK(std::abs(seen[0] / (0.1 * hot) - 1) < 2e-15);
    CHECK(seen[1] == gradients[hot + 70]);
  }
}

// A warp goes over such a row more than eight times, so a GPU runs its unrolled loops and all their remainders.
SUITE_CASE("wide rows and long bags agree with a serial sum") {
  std::mt19937_64 random(10);
  const auto mesh = line(2);
  for (const mx::index_t width : {1420, 354, 355}) {
    for (const bagging kind : {bagging::none, bagging::sum, bagging::weighted}) {
      workload w(random, width, kind);
      look_up_and_push(mesh, w);
    }
  }
}

SUITE_CASE("tables of different widths share one exchange") {
  std::mt19937_64 random(9);
  for (const int devices : counts({1, 2, 4})) {
    const auto mesh = line(devices);
    for (int round = 0; round < (simulated || under_mpi() ? 4 : 40); ++round) {
      workload a(random, devices, bagging::none, round % 2 == 0 ? 200 : 2);
      workload b(random, devices, bagging::weighted, 60);
      on_each(mesh, [&](line_device& device) {
        const int d = device.id();
        auto ring_a = a.make_ring(device);
        auto ring_b = b.make_ring(device);
        const auto bags = b.bags(device);
        const auto out = mx::empty<float>(device, bags.size(), b.width);
        const auto rows = mx::ring_lookup(mx::leg(ring_a, a.ids(device), stored_rows{}),
                                          mx::leg(ring_b, b.ids(device), bags, stored_rows{}, mx::into(out)));
        a.rows[d] = download_rows(device, std::get<0>(rows));
        b.rows[d] = download_rows(device, out);
        const auto [to_a, to_b] = mx::route_ids(mx::leg(ring_a, a.ids(device)), mx::leg(ring_b, b.ids(device)));
        mx::ring_push(mx::leg(ring_a, to_a, a.gradients(device), recorder(device, a.seen[d])),
                      mx::leg(ring_b, to_b, bags, b.gradients(device), recorder(device, b.seen[d])));
      });
      a.check(mesh);
      b.check(mesh);
    }
  }
}

/// Writes key k's sum to row k.
struct store_sum {
  double* rows;

  template <class Group>
  MESHAX_HOST_DEVICE void operator()(Group group, std::int64_t key, mx::view<const double, 1> sum) const {
    for (mx::index_t j = group.rank(); j < sum.extent(0); j += group.size()) rows[key * sum.extent(0) + j] = sum(j);
  }
};

SUITE_CASE("legs may differ in partitioner and in the type of their gradients") {
  constexpr int keys = 24;
  constexpr int width = 4;
  constexpr double fine = 1 + 0x1p-40;  // lost in a float
  const auto mesh = line(2);
  std::vector<sums_by_key> seen(2);
  std::vector<std::vector<double>> stored_sums(2);
  on_each(mesh, [&](line_device& device) {
    auto by_modulo = mx::make_ring<std::int64_t, float, x>(device, 1);
    auto by_hash = mx::make_ring<std::int64_t, float, x>(device, width, mx::hash_partitioner{});
    const auto ids = mx::to_device(device, iota<std::int64_t>(keys));
    const std::vector<double> gradients(std::size_t{keys} * width, fine);
    const auto out = mx::zeros<double>(device, keys, width);
    mx::ring_push(mx::leg(by_modulo, ids, upload_rows<float>(device, floats(keys, 1), keys, 1),
                          recorder(device, seen[device.id()])),
                  mx::leg(by_hash, ids, mx::to_device(device, matrix(gradients, keys, width)),
                          mx::cooperative(store_sum{out.data()})));
    for (const double value : mx::to_host(device, out)) stored_sums[device.id()].push_back(value);
  });
  for (const int d : local_ids(mesh)) {
    sums_by_key by_modulo;
    std::vector<double> by_hash;
    for (std::int64_t key = 0; key < keys; ++key) {
      if (key % 2 == d) by_modulo.emplace(key, floats{2});
      by_hash.insert(by_hash.end(), width, mx::hash_partitioner{}(key, 2) == d ? 2 * fine : 0);
    }
    CHECK(seen[d] == by_modulo);
    CHECK(stored_sums[d] == by_hash);
  }
}

SUITE_CASE("statistics give the ids, keys and bytes for each peer") {
  const auto mesh = line(2);
  const std::vector<key_list> ids{{0, 1, 1, 3, 3, 5}, {0, 0, 0, 1}};
  std::vector<std::vector<mx::peer_statistics>> latest(2);
  std::vector<std::vector<mx::peer_statistics>> planned(2);
  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, float, x>(device, 25);
    const auto mine = mx::to_device(device, ids[device.id()]);
    planned[device.id()] = mx::ring_statistics(ring, mx::route_ids(ring, mine));
    mx::ring_lookup(ring, mine, stored_rows{});
    latest[device.id()] = mx::ring_statistics(ring);
  });
  const std::vector<std::vector<mx::peer_statistics>> expected{{{1, 1, 1, 0, 0}, {5, 3, 1, 124, 308}},
                                                               {{3, 1, 3, 308, 124}, {1, 1, 1, 0, 0}}};
  for (const int d : local_ids(mesh)) {
    CHECK(latest[d] == expected[d]);
    CHECK(planned[d] == expected[d]);
    CHECK(mesh.traffic_of(d).bytes_sent == latest[d][1 - d].bytes_sent);
    CHECK(mesh.traffic_of(d).bytes_received == latest[d][1 - d].bytes_received);
  }
}

SUITE_CASE("pushes and bags name what is wrong with their arguments", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    using offsets = std::vector<mx::index_t>;
    const auto bags_of = [&](const offsets& starts) { return mx::make_bags(device, mx::to_device(device, starts)); };
    CHECK_ERROR(bags_of({}), "0 offsets");
    // A GPU reports the others when it is next waited for.
    const auto checked = [&](const offsets& starts) { return bags_of(starts).ids(); };
    CHECK(checked({0, 2, 5}) == 5);
    CHECK_ERROR(checked({1, 2}), "offset 0 is 1");
    CHECK_ERROR(checked({0, 3, 2, -1}), "offset 2 is 2");
    CHECK_ERROR(checked({0, -1}), "offset 1 is -1");
    CHECK_ERROR(checked({0, mx::index_t{1} << 32}), "offset 1 is 4294967296");
    CHECK_ERROR(mx::make_bags(device, mx::to_device(device, offsets{0, 3}), mx::zeros<float>(device, 2)).ids(),
                "2 weights", "3 ids");

    auto ring = mx::make_ring<std::int64_t, float, x>(device, 2);
    CHECK_ERROR(mx::ring_statistics(ring), "has not completed a lookup");
    sums_by_key seen;
    const auto update = recorder(device, seen);
    const auto routing = mx::route_ids(ring, mx::to_device(device, key_list{1, 2, 3}));
    const auto rows = mx::zeros<float>(device, 2, 2);
    CHECK_ERROR(mx::ring_push(ring, routing, rows, update), "(2, 2)", "3 ids need (3, 2)");
    CHECK_ERROR(mx::ring_push(ring, routing, bags_of({0, 3}), rows, update), "1 bags need (1, 2)");
    const auto pooled = [&](const offsets& starts) {
      return download_rows(device, mx::ring_lookup(ring, routing, bags_of(starts), stored_rows{}));
    };
    CHECK_ERROR(pooled({0, 2}), "end at 2", "3 ids");
    CHECK_ERROR(pooled({0, 900}), "end at 900", "3 ids");
    CHECK_ERROR(pooled({0}), "end at 0", "3 ids");
    CHECK_ERROR(pooled({0, 900, -7, 3}), "offset 2 is -7");
    const auto ids = mx::to_device(device, key_list{1});
    CHECK_ERROR(mx::route_ids(mx::leg(ring, ids), mx::leg(ring, ids)), "legs 0 and 1 share a ring");
  });
}

}  // namespace test::push

#include <numeric>
#include <random>
#include <vector>

#include "support/machine.hpp"

namespace test::all_to_all_v {

/// Three bytes, so that nothing is aligned.
struct parcel {
  unsigned char from, to, number;
  friend bool operator==(const parcel&, const parcel&) = default;
};

struct stamp {
  parcel* parcels;
  MESHAX_DEVICE void operator()(mx::index_t i) const { parcels[i].number += 100; }
};

using count_matrix = std::vector<std::vector<mx::index_t>>;

std::vector<parcel> parcels(int from, int to, mx::index_t count, int first_number) {
  std::vector<parcel> list(count);
  for (mx::index_t i = 0; i < count; ++i) {
    list[i] = {static_cast<unsigned char>(from), static_cast<unsigned char>(to),
               static_cast<unsigned char>(first_number + i)};
  }
  return list;
}

void append(std::vector<parcel>& list, const std::vector<parcel>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

SUITE_CASE("rows reach their devices in order, and the functor sees each once") {
  for (const int n : counts({1, 2, 3, 5, 8})) {
    const auto mesh = line(n);
    std::mt19937 random(n);
    for (int round = 0; round < 6; ++round) {
      const mx::index_t width = 1 + static_cast<int>(random() % 4);
      const mx::ring_options options{.chunk_rows = round % 3 * mx::index_t{2},
                                     .peers_per_step = static_cast<int>(1 + random() % n)};
      const bool stamped = round >= 3;
      count_matrix counts(n, std::vector<mx::index_t>(n));
      count_matrix expected_counts = counts;
      std::vector<std::vector<parcel>> outgoing(n);
      std::vector<parcel> expected;
      std::uint64_t crossing = 0;
      for (int to = 0; to < n; ++to) {
        for (int from = 0; from < n; ++from) {
          const mx::index_t count = expected_counts[to][from] = counts[from][to] =
              random() % 3 == 0 ? 0 : static_cast<int>(random() % 12);
          append(outgoing[from], parcels(from, to, count * width, 0));
          append(expected, parcels(from, to, count * width, stamped ? 100 : 0));
          crossing += from == to ? 0 : count * width * sizeof(parcel);
        }
      }
      count_matrix received(n);
      count_matrix handed(n, std::vector<mx::index_t>(n));
      const std::uint64_t before = mesh.bytes_moved();
      const auto result = mx::shard_map<mx::spec<mx::ragged<x>, mx::none>>([&](auto& device, auto flat) {
        const auto rows = flat.reshaped(flat.size() / width, width);
        const auto on_piece = mx::on_stream([&](mx::ring_piece<parcel, 2> piece, auto stream) {
          handed[device.id()][piece.source] += piece.rows.extent(0);
          launch(stream, piece.rows.extent(0) * width, stamp{piece.rows.data_handle()});
        });
        auto delivery = stamped ? mx::ring_all_to_all_v<x>(device, rows, counts[device.id()], on_piece, options)
                                : mx::ring_all_to_all_v<x>(device, rows, counts[device.id()], options);
        received[device.id()] = delivery.counts;
        return delivery.rows;
      })(deal(mesh, outgoing));
      CAPTURE(n, round);
      CHECK(total(mesh, mesh.bytes_moved() - before) == crossing);
      CHECK((values_of(result) == expected));
      for (const int id : local_ids(mesh)) {
        CHECK(received[id] == expected_counts[id]);
        if (stamped) CHECK(handed[id] == expected_counts[id]);
      }
    }
  }
}

SUITE_CASE("counts must fit both buffers") {
  const auto mesh = line(2);
  const auto values = mx::shard<mx::spec<x>>(mesh, iota<int>(8));
  const auto exchange = mx::shard_map<mx::spec<mx::ragged<x>>>(
      [](auto& device, auto rows, const std::vector<mx::index_t>& counts, int room) {
        return mx::ring_all_to_all_v<x>(device, rows, counts, mx::into(mx::empty<int>(device, room))).rows;
      });
  using counts = std::vector<mx::index_t>;
  CHECK(values_of(exchange(values, counts{1, 3}, 6)) == std::vector{0, 4, 1, 2, 3, 5, 6, 7});
  CHECK_ERROR(exchange(values, counts{1, 3}, 5), "device 1: ", "(6)", "do not fit", "(5)");
  CHECK_ERROR(exchange(values, counts{2, 3}, 9), "more than the buffer's 4 rows");
  CHECK_ERROR(exchange(values, counts{1, 2}, 9), "add up to 3", "4 rows");
  CHECK_ERROR(exchange(values, counts{-1, 5}, 9), "count is -1");
  CHECK_ERROR(exchange(values, counts{4}, 9), "1 send counts", "2 devices");
  const auto thrice = mx::shard_map<mx::spec<mx::ragged<x>>>([](auto& device, auto rows) {
    const auto first = mx::ring_all_to_all_v<x>(device, rows, {2, 2}).rows;
    const auto second = mx::ring_all_to_all_v<x>(device, first, std::vector{2U, 2U}).rows;
    return mx::ring_all_to_all_v<x>(device, second, mx::to_device(device, std::vector{1, 3})).rows;
  });
  CHECK(values_of(thrice(values)) == std::vector{0, 4, 1, 2, 3, 5, 6, 7});
  const auto widening = [](auto& device) {
    mx::ring_all_to_all_v<x>(device, mx::zeros<int>(device, 2, 1 + device.id()), counts{1, 1});
  };
  CHECK_ERROR(mx::shard_map(mesh, widening)(), "disagree on the row width");
}

}  // namespace test::all_to_all_v

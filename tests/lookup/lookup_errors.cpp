#include <cstdint>
#include <stdexcept>
#include <vector>

#include "support/lookup.hpp"

namespace test::lookup_errors {

std::vector<std::vector<std::int64_t>> some_ids(int devices) { return std::vector(devices, iota<std::int64_t>(24)); }

SUITE_CASE("a functor that throws at any call reaches the caller, and the ring works afterwards") {
  const auto mesh = line(3);
  const auto ids = deal(mesh, some_ids(3));
  auto rings = mx::per_device(
      mesh, [](auto& device) { return mx::make_ring<std::int64_t, std::uint32_t, x>(device, 4, {.chunk_rows = 4}); });
  const auto look_up = mx::shard_map<ragged_rows>([&](auto& device, auto mine, int calls_left) {
    return mx::ring_lookup(rings[device], mine, mx::on_stream([&](auto keys, auto out, auto stream) {
                             if (device.id() == 1 && calls_left-- == 0) throw std::invalid_argument("bad key");
                             serve_batch(keys, out, stream, device.id());
                           }));
  });
  for (int call = 0; call < 6; ++call) {
    CHECK(message_of<std::invalid_argument>([&] { look_up(ids, call); }) == "device 1: bad key");
    CHECK(values_of(look_up(ids, -1)) == serial_lookup<std::uint32_t>(some_ids(3), 4, 3));
  }
}

struct misplacing {
  int owner_of_99;
  MESHAX_HOST_DEVICE int operator()(std::int64_t key, int /*devices*/) const { return key == 99 ? owner_of_99 : 0; }
};

SUITE_CASE("an owner out of range names the key and the device") {
  const auto mesh = line(3);
  auto ids = some_ids(3);
  ids[2][5] = 99;
  const auto look_up = mx::shard_map([](auto& device, auto mine, int owner) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, misplacing{owner});
    mx::ring_lookup(ring, mine, row_of_key{0});
  });
  CHECK_ERROR(look_up(deal(mesh, ids), 3), "owner 3 for key 99 on device 2", "0 to 2");
  CHECK_ERROR(look_up(deal(mesh, ids), -1), "owner -1 for key 99 on device 2");
  ids[2].assign(200, 99);
  const auto without_deduplication = mx::shard_map([](auto& device, auto mine) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, misplacing{3}, {.deduplicate = false});
    mx::ring_lookup(ring, mine, row_of_key{0});
  });
  CHECK_ERROR(without_deduplication(deal(mesh, ids)), "owner 3 for key 99 on device 2");
}

SUITE_CASE("a routing made with another partitioner is refused") {
  const auto look_up = mx::shard_map([](auto& device, auto mine) {
    auto by_modulo = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
    auto other = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1, misplacing{0});
    mx::ring_lookup(other, mx::route_ids(by_modulo, mine), row_of_key{0});
  });
  CHECK_ERROR(look_up(deal(line(2), some_ids(2))), "another partitioner");
}

SUITE_CASE("two legs cannot write the same rows") {
  const auto look_up = mx::shard_map([](auto& device, auto mine, mx::index_t second) {
    auto one = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
    auto other = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
    const auto rows = mx::empty<std::uint32_t>(device, 48, 1);
    mx::ring_lookup(mx::leg(one, mine, row_of_key{0}, mx::into(rows.rows(0, 24))),
                    mx::leg(other, mine, row_of_key{0}, mx::into(rows.rows(second, second + 24))));
  });
  const auto ids = deal(line(2), some_ids(2));
  CHECK_NOTHROW(look_up(ids, 24));
  CHECK_ERROR(look_up(ids, 23), "legs 0 and 1 overlap");
}

SUITE_CASE("bad ring arguments are refused") {
  const auto mesh = line(2);
  const auto ids = deal(mesh, some_ids(2));
  const auto look_up =
      mx::shard_map([](auto& device, auto mine, int width, int extra_width, int rows, const mx::ring_options& options) {
        auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, width + extra_width * device.id(), options);
        mx::ring_lookup(ring, mine, row_of_key{0}, mx::into(mx::empty<std::uint32_t>(device, rows, ring.width())));
      });
  CHECK_NOTHROW(look_up(ids, 4, 0, 24, mx::ring_options{.peers_per_step = 1000}));
  CHECK_ERROR(look_up(ids, 4, 0, 23, mx::ring_options{}), "(24, 4)", "do not fit", "(23, 4)");
  CHECK_ERROR(look_up(ids, 0, 0, 24, mx::ring_options{}), "row width is 0");
  CHECK_ERROR(look_up(ids, 4, 1, 24, mx::ring_options{}), "differ in", "row width");
  CHECK_ERROR(look_up(ids, 4, 0, 24, mx::ring_options{.chunk_rows = -1}), "chunk_rows is -1");
  CHECK_ERROR(look_up(ids, 4, 0, 24, mx::ring_options{.peers_per_step = -1}), "peers_per_step is -1");
}

TEST_CASE("by default the GPUs of a node share one step, and more take at most 8") {
  const auto peers = [](bool on_host, int devices) {
    return mx::detail::resolve({}, 4, on_host, devices).peers_per_step;
  };
  CHECK(std::vector{peers(false, 1), peers(false, 9), peers(false, 10), peers(false, 64), peers(false, 1024)} ==
        std::vector{1, 8, 8, 8, 128});
  CHECK(peers(true, 64) == 1);
}

TEST_CASE("by default a batch on a node's GPUs takes one tick if it is small, and at most four") {
  const auto ticks = [](int devices, mx::index_t keys) {
    const mx::ring_options options = mx::detail::resolve({}, 512, false, devices);
    return mx::detail::ring_schedule({std::vector<int>(devices)}, options, keys, 512).ticks();
  };
  CHECK(std::vector{ticks(2, 1000), ticks(8, 1000), ticks(8, 4000), ticks(2, 175'000), ticks(8, 1 << 30)} ==
        std::vector<mx::index_t>{1, 1, 2, 4, 4});
  CHECK(ticks(64, 1 << 30) == 8);
}

}  // namespace test::lookup_errors

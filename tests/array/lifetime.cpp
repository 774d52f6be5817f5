#include <optional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/machine.hpp"

namespace test::lifetime {

struct add_one {
  const int* in;
  int* out;
  MESHAX_DEVICE void operator()(mx::index_t i) const { out[i] = in[i] + 1; }
};

template <class Block>
auto plus_one(platform::stream stream, const Block& in) {
  auto out = mx::empty_like(in);
  launch(stream, in.size(), add_one{in.data(), out.data()});
  return out;
}

SUITE_CASE("temporaries and inputs may die while their work is enqueued") {
  const auto result = mx::shard_map<mx::spec<x>>([](auto& device, auto in) {
    auto value = plus_one(device.stream(), in);
    for (int i = 0; i < 9; ++i) value = plus_one(device.stream(), value);
    return value;
  })(mx::shard<mx::spec<x>>(line(3), iota<int>(100)));
  CHECK(values_of(result) == iota<int>(100, 10));
}

/// Neither movable nor copyable. Notes the threads that build and destroy it.
struct witness {
  explicit witness(std::vector<std::thread::id>& threads) : seen(threads) {
    seen.push_back(std::this_thread::get_id());
  }
  witness(const witness&) = delete;
  witness& operator=(const witness&) = delete;
  ~witness() { seen.push_back(std::this_thread::get_id()); }

  std::vector<std::thread::id>& seen;
};

SUITE_CASE("per_device state is built, used and destroyed on its device's thread", "[one-process]") {
  const auto mesh = line(3);
  std::vector<std::vector<std::thread::id>> seen(3);
  {
    auto state = mx::per_device(mesh, [&](auto& device) { return witness(seen[device.id()]); });
    mx::shard_map(mesh, [&](auto& device) { state[device].seen.push_back(std::this_thread::get_id()); })();
    CHECK_ERROR(state[3], "no device 3");
  }
  for (const auto& threads : seen) CHECK(threads == std::vector(3, threads.at(0)));
  CHECK(seen[0][0] != seen[1][0]);
}

SUITE_CASE("when one device fails to build its state, the others' is destroyed", "[one-process]") {
  std::vector<std::vector<std::thread::id>> seen(3);
  const auto make = [&](auto& device) {
    if (device.id() == 1) throw std::runtime_error("no room");
    return witness(seen[device.id()]);
  };
  CHECK(message_of([&] { mx::per_device(line(3), make); }) == "device 1: no room");
  CHECK(seen[2] == std::vector(2, seen[2].at(0)));
}

SUITE_CASE("a caller's stream is joined on entry and exit") {
  const auto mesh = line(2);
  auto own = mx::per_device(mesh, [](auto& /*device*/) { return own_stream{}; });
  auto array = mx::shard<mx::spec<x>>(mesh, iota<int>(64));
  const auto inside = mx::shard_map<mx::spec<x>>([&](auto& device, auto in) {
    auto value = plus_one(device.stream(), in);
    mx::with_stream(device, own[device].get(),
                    [&] { launch(own[device].get(), value.size(), add_one{value.data(), value.data()}); });
    return plus_one(device.stream(), value);
  })(array);
  CHECK(values_of(inside) == iota<int>(64, 3));

  const auto bump_on_own = mx::shard_map([&](auto& device, auto values) {
    launch(own[device].get(), values.size(), add_one{values.data(), values.data()});
  });
  const auto bump = mx::shard_map<mx::spec<x>>([](auto& device, auto in) { return plus_one(device.stream(), in); });
  std::vector<platform::stream> streams;
  for (const int id : local_ids(mesh)) streams.push_back(own[id].get());
  bump_on_own(mx::into(array));
  const auto outside = mx::with_streams(mesh, streams, [&] { return bump(array); });
  bump_on_own(mx::into(array));
  mx::with_streams(mesh, streams, [] {});
  CHECK(values_of(outside) == iota<int>(64, 2));
  CHECK(values_of(array) == iota<int>(64, 2));
  CHECK_ERROR(mx::with_streams(mesh, std::vector(3, streams[0]), [] {}), "3 streams for");
}

SUITE_CASE("temporaries are safe on a caller's stream") {
  const auto result = mx::shard_map<mx::spec<x>>([](auto& device, auto in) {
    const own_stream own;
    return mx::with_stream(device, own.get(), [&] { return plus_one(own.get(), plus_one(own.get(), in)); });
  })(mx::shard<mx::spec<x>>(line(2), iota<int>(64)));
  CHECK(values_of(result) == iota<int>(64, 2));
}

#ifdef MESHAX_TEST_GPU
SUITE_CASE("the caller's current GPU is left as it was") {
  const int last = mx::gpu::count() - 1;
  const mx::detail::current_gpu scope(last);
  CHECK(values_of(mx::shard<mx::spec<x>>(line(2), iota<int>(4))) == iota<int>(4));
  int current = -1;
  CHECK(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == last);
}
#endif

}  // namespace test::lifetime

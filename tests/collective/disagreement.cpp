#include <array>
#include <functional>
#include <vector>

#include "support/machine.hpp"

namespace test::disagreement {

using body = std::function<void(mx::device<line_mesh>&)>;

/// Runs `odd` on the last device and `usual` on the others.
void run(const line_mesh& mesh, const body& usual, const body& odd) {
  mx::shard_map(mesh, [&](auto& device) { (device.id() == mesh.size() - 1 ? odd : usual)(device); })();
}

template <class T = float>
body sum_of(int count) {
  return [=](auto& device) { mx::psum<x>(device, mx::zeros<T>(device, count)); };
}

SUITE_CASE("devices that disagree are both named, and the mesh works afterwards") {
  const auto mesh = line(2);
  const body largest = [](auto& device) { mx::pmax<x>(device, mx::zeros<float>(device, 4)); };
  CHECK_ERROR(run(mesh, sum_of(4), largest), "device 0 is in psum of float (4)", "device 1 is in pmax of float (4)");
  CHECK_ERROR(run(mesh, sum_of(4), sum_of<int>(4)), "device 0 is in psum of float", "device 1 is in psum of int");
  CHECK_ERROR(run(mesh, sum_of(4), sum_of(5)), "device 0 is in psum of float (4)", "device 1 is in psum of float (5)");
  CHECK_ERROR(run(mesh, sum_of(4), sum_of(0)), "psum of float (4)", "psum of float (0)");
  CHECK_ERROR(run(mesh, sum_of(4), [](auto& /*device*/) {}), "device 0", "waiting in psum",
              mesh.local_size() == 2 ? "device 1 has left the body" : "device 1, which has stopped");

  const auto broadcast = [](int source) -> body {
    return [=](auto& device) { mx::pbroadcast<x>(device, mx::zeros<float>(device, 4), source); };
  };
  CHECK_ERROR(run(mesh, broadcast(0), broadcast(1)), "device 0 is", "device 1 is", "pbroadcast");
  const auto gather = [](int rows) -> body {
    return [=](auto& device) { mx::all_gather<x>(device, mx::zeros<float>(device, rows), mx::tiled); };
  };
  CHECK_ERROR(run(mesh, gather(2), gather(1)), "float (2)", "float (1)", "use all_gather_v");
  const auto gather_v = [](int columns) -> body {
    return [=](auto& device) { mx::all_gather_v<x>(device, mx::zeros<float>(device, 2, columns)); };
  };
  CHECK_ERROR(run(mesh, gather_v(2), gather_v(3)), "(2, 2)", "(2, 3)", "only dimension 0 may differ");
  CHECK_NOTHROW(run(mesh, sum_of(4), sum_of(4)));
}

SUITE_CASE("one device out of many that disagrees is found") {
  const auto mesh = line(6);
  CHECK_ERROR(run(mesh, sum_of(100000), sum_of(3)), "psum of float (100000)", "device 5 is in psum of float (3)");
  CHECK_NOTHROW(run(mesh, sum_of(100000), sum_of(100000)));
}

SUITE_CASE("a small sum that blocks is checked against calls of every other sort") {
  const auto mesh = line(3);
  const body started = [](auto& device) { mx::pmax<x>(device, mx::zeros<float>(device, 4), mx::async).wait(); };
  const body gather = [](auto& device) { mx::all_gather<x>(device, mx::zeros<float>(device, 4)); };
  CHECK_ERROR(run(mesh, sum_of(4), started), "is in psum of float (4)", "device 2 is in pmax of float (4)");
  CHECK_ERROR(run(mesh, gather, sum_of(4)), "is in all_gather", "device 2 is in psum of float (4)");
  CHECK_ERROR(run(mesh, sum_of(4), sum_of(100)), "is in psum of float (4)", "device 2 is in psum of float (100)");
  CHECK_NOTHROW(run(mesh, sum_of(4), sum_of(4)));
}

SUITE_CASE("devices need not agree on which sums block") {
  const int n = GENERATE(2, 3);
  constexpr int rounds = 48;
  std::vector<std::vector<int>> sums(n);
  const auto mesh = line(n);
  mx::shard_map(mesh, [&](auto& device) {
    for (int round = 0; round < rounds; ++round) {
      const auto values = [&](int count) { return mx::to_device(device, std::vector(count, round + device.id())); };
      const auto note = [&](const auto& sum) {
        sums[device.id()].push_back(mx::to_host(device, sum).to_vector().back());
      };
      // The lengths straddle the sizes at which threads change their way of exchanging.
      const auto first = values(std::array{1, 60, 61, 400}[round / 8 % 4]);
      const auto second = values(2);
      if ((round >> device.id() & 1) == 0) {
        note(mx::psum<x>(device, first));
        note(mx::psum<x>(device, second));
      } else {
        auto started = mx::psum<x>(device, first, mx::async);
        const auto later = mx::psum<x>(device, second);
        note(started.wait());
        note(later);
      }
    }
  })();
  std::vector<int> expected(std::size_t{2} * rounds);
  for (int i = 0; i < 2 * rounds; ++i) expected[i] = i / 2 * n + n * (n - 1) / 2;
  for (const int id : local_ids(mesh)) CHECK(sums[id] == expected);
}

template <int Factor>
struct weighted_sum {
  MESHAX_HOST_DEVICE int operator()(int a, int b) const { return a + Factor * b; }
};

SUITE_CASE("operators must agree, and a device that a permutation leaves out must still call") {
  const auto mesh = line(3);
  const auto reduce = [](auto op) -> body {
    return [=](auto& device) { mx::preduce<x>(device, mx::zeros<int>(device, 1), op); };
  };
  CHECK_ERROR(run(mesh, reduce(weighted_sum<1>{}), reduce(weighted_sum<2>{})), "disagree", "device 2 is in preduce");
  const body permute = [](auto& device) { mx::ppermute<x>(device, mx::zeros<int>(device, 1), {{0, 1}}); };
  // A process may hear of it from device 2, or through device 1.
  CHECK_ERROR(run(mesh, permute, [](auto& /*device*/) {}), "ppermute", "device 2",
              mesh.local_size() == 3 ? "device 2 has left the body" : "which has stopped");
}

SUITE_CASE("a pending collective cannot leave its body", "[one-process]") {
  CHECK_ERROR(
      mx::per_device(line(2), [](auto& device) { return mx::psum<x>(device, mx::zeros<int>(device, 1), mx::async); }),
      "call wait()");
}

SUITE_CASE("a collective must be waited for, once") {
  const auto mesh = line(2);
  const body dropping = [](auto& device) { (void)mx::psum<x>(device, mx::zeros<float>(device, 4), mx::async); };
  CHECK_ERROR(run(mesh, dropping, dropping), "unfinished");
  const body twice = [](auto& device) {
    auto started = mx::psum<x>(device, mx::zeros<float>(device, 4), mx::async);
    started.wait();
    started.wait();
  };
  CHECK_ERROR(run(mesh, twice, twice), "already been waited for");
}

SUITE_CASE("bad dimensions and buffers are refused") {
  const auto mesh = line(2);
  const auto on_all = [&](const body& f) { run(mesh, f, f); };
  CHECK_ERROR(on_all([](auto& device) { mx::all_to_all<x>(device, mx::zeros<float>(device, 4), 0, 1); }), "dimension 1",
              "(4)");
  CHECK_ERROR(on_all([](auto& device) { mx::psum_scatter<x>(device, mx::zeros<float>(device, 4)); }), "(4)",
              "2 devices", "tiled");
  CHECK_ERROR(on_all([](auto& device) {
                mx::psum<x>(device, mx::zeros<float>(device, 4), mx::into(mx::empty<float>(device, 3)));
              }),
              "(4)", "does not fit", "(3)");
}

}  // namespace test::disagreement

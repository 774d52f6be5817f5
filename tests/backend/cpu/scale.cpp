// What calls cost among many ranks or threads, by counting.

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include <meshax/backend/in_process/thread_transport.hpp>

#include "backend/cpu/stand_in_ranks.hpp"
#include "collective/each_collective.hpp"
#include "support/lookup.hpp"

namespace test::scale {

namespace detail = mx::detail;
using each_collective::line_device;
using mx::index_t;

int rounds_of(int n) { return static_cast<int>(std::bit_width(static_cast<unsigned>(n - 1))); }

/// Complains unless `passes()`, with at most `most` sends, as many receives and as many posts.
std::string within(stand_in::counts& counted, int most, const char* name, const std::function<bool()>& passes) {
  counted.sends = counted.receives = counted.posts = 0;
  if (!passes()) return detail::concat(name, " is wrong; ");
  if (std::max({counted.sends, counted.receives, counted.posts}) <= most) return {};
  return detail::concat(name, " made ", counted.sends, " sends in ", counted.posts, " posts; ");
}

std::string few_peers(const stand_in::counts& counted, int n) {
  return std::ssize(counted.peers) <= index_t{2} * rounds_of(n) ? "" : detail::concat(counted.peers.size(), " peers");
}

TEST_CASE("a small collective takes ceil(log2 N) rounds, and a data-parallel job meets few peers") {
  const int n = GENERATE(4, 5, 13, 1024);
  CAPTURE(n);
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) {
    std::string complaints;
    const auto limit = [&](int calls, const char* name, const std::function<bool()>& passes) {
      complaints += within(counted, calls * rounds_of(n), name, passes);
    };
    mx::shard_map(mesh, [&](line_device& device) {
      for (const each_collective::named_check& each : each_collective::all)
        limit(each.calls, each.name, [&] { return each.passes(device, 1, 1); });
      auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
      const auto ids = mx::to_device(device, std::vector<std::int64_t>{device.id() + 1, device.id() + 3});
      limit(1, "route_ids", [&] {
        const auto routing = mx::route_ids(ring, ids);
        return routing.keys_from((device.id() + n - 3) % n) == 1 && routing.keys_from((device.id() + n - 2) % n) == 0;
      });
    })();
    const auto array = mx::shard<mx::spec<x>>(mesh, iota<int>(n + 2));
    limit(2, "to_host", [&] { return values_of(array) == iota<int>(n + 2); });
    return complaints + few_peers(counted, n);
  });
}

TEST_CASE("a large collective that the link declines takes twice the rounds, with the same peers") {
  const int n = GENERATE(5, 8, 13);
  const index_t rows = GENERATE(1, 3);
  const index_t columns = GENERATE(2600, 12003);
  CAPTURE(n, rows, columns);
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) {
    std::string complaints;
    mx::shard_map(mesh, [&](line_device& device) {
      // The smallest jobs send large parts straight to every peer, in each of two phases.
      const int most = 2 * (n <= 7 ? n - 1 : rounds_of(n));
      for (const each_collective::named_check& each : each_collective::all) {
        complaints += within(counted, each.calls * most, each.name, [&] { return each.passes(device, rows, columns); });
      }
    })();
    return complaints + few_peers(counted, n);
  });
}

TEST_CASE("in a large sum a rank sends less than twice its block, and all get the same bits") {
  const int n = GENERATE(2, 8, 11, 32);
  constexpr index_t count = 150001;
  std::vector<std::vector<float>> means(n);
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) {
    mx::shard_map(mesh, [&](line_device& device) {
      std::vector<float> mine(count);
      for (index_t i = 0; i < count; ++i) mine[i] = 0.1F * static_cast<float>(device.id() + i % 100);
      means[device.id()] = mx::to_host(device, mx::pmean<x>(device, mx::to_device(device, mine))).to_vector();
    })();
    return counted.bytes_sent < 2 * count * sizeof(float) ? "" : detail::concat(counted.bytes_sent, " bytes");
  });
  CHECK(std::ranges::count(means, means[0]) == n);
  index_t wrong = 0;
  for (index_t i = 0; i < count; ++i)
    wrong += std::abs(means[0][i] - 0.1 * ((n - 1) / 2.0 + static_cast<double>(i % 100))) < 1e-5 ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("several rings swap their counts in the same rounds") {
  const int n = GENERATE(4, 11);
  std::vector<std::vector<std::int64_t>> ids(n);
  for (int id = 0; id < n; ++id) ids[id] = iota<std::int64_t>(2 * id + 1, id);
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) {
    std::string complaints;
    mx::shard_map(mesh, [&](line_device& device) {
      auto first = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
      auto second = mx::make_ring<std::int64_t, std::uint32_t, x>(device, 1);
      const std::vector<std::vector<std::int64_t>> some{ids[device.id()]};
      const std::vector<std::vector<std::int64_t>> others{ids[n - 1 - device.id()]};
      const auto [a, b] = mx::route_ids(mx::leg(first, mx::to_device(device, some[0])),
                                        mx::leg(second, mx::to_device(device, others[0])));
      if (counted.sends != rounds_of(n)) complaints = detail::concat(counted.sends, " sends");
      const auto rows = [&](auto& ring, const auto& routing) {
        return mx::to_host(device, mx::ring_lookup(ring, routing, row_of_key{device.id()})).to_vector();
      };
      if (rows(first, a) != serial_lookup<std::uint32_t>(some, 1, n)) complaints += "wrong rows";
      if (rows(second, b) != serial_lookup<std::uint32_t>(others, 1, n)) complaints += "wrong rows";
    })();
    return complaints;
  });
}

TEST_CASE("an array too large for one batch reaches the host in several") {
  const int n = GENERATE(2, 9);
  const index_t rows = GENERATE(2, 40);
  const std::vector<int> values = iota<int>(rows * 31);
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) -> std::string {
    const auto array = mx::shard<mx::spec<mx::none, x>>(mesh, matrix(values, rows, 31));
    const detail::array_state& state = detail::access::state(array);
    std::vector<int> read = values;
    const mx::view<int, 2> host(read.data(), rows, 31);
    for (index_t i = 0; i < rows * 31; ++i) {
      if (mx::block_owner(31, n, i % 31) != mesh.first_local()) read[i] = -1;
    }
    state.devices().run([&](int /*i*/, detail::device_context& device) {
      detail::read_remote_blocks(device, state, detail::whole(state.placed().shape()), detail::strided_of(host), 1);
    });
    return read != values ? "wrong values" : counted.posts <= rounds_of(n) ? "one batch" : "";
  });
}

TEST_CASE("a trace of many ranks is saved whole, through few peers") {
  constexpr int n = 21;
  const auto path = std::filesystem::temp_directory_path() / detail::concat("meshax_scale_", getpid(), ".json");
  stand_in::check_ranks(n, [&](const line_mesh& mesh, stand_in::counts& counted) {
    mx::trace(mesh).save(path);
    return few_peers(counted, n);
  });
  std::ifstream file(path);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  std::size_t at = 0;
  for (int rank = 0; rank < n; ++rank) at = text.find(detail::concat("\"device ", rank), at);
  CHECK(at != std::string::npos);
}

/// Counts the sends of all of a process's threads.
class counting_threads final : public detail::transport {
 public:
  counting_threads(std::shared_ptr<detail::switchboard> board, int me, std::atomic<int>& sends)
      : link_(std::move(board), me), sends_(sends) {}

  detail::ticket post(const detail::operation& op, const detail::device_group& group,
                      std::span<const detail::transfer> transfers) override {
    sends_ += static_cast<int>(std::ranges::count(transfers, true, &detail::transfer::sends));
    return link_.post(op, group, transfers);
  }
  void join(detail::ticket posted) override { link_.join(posted); }
  void exchange_on_host(const detail::operation& op, const detail::device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    sends_ += group.size() - 1;
    link_.exchange_on_host(op, group, mine, all);
  }
  bool is_near(const detail::device_group& group) const override { return link_.is_near(group); }
  void abandon() noexcept override { link_.abandon(); }

 private:
  detail::thread_transport link_;
  std::atomic<int>& sends_;
};

TEST_CASE("on threads, a small sum's messages and the devices' memory grow linearly") {
  const auto heap_in_use = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const auto bytes_a_device = [&](int n) {
    const double before = heap_in_use();
    std::atomic<int> sends = 0;
    std::atomic<int> right = 0;
    auto all = std::make_shared<detail::cluster>(n, 0, n, mx::device_options{});
    const auto board = std::make_shared<detail::switchboard>(all->threads());
    for (int id = 0; id < n; ++id)
      all->add(std::make_shared<detail::cpu_backend>(), std::make_unique<counting_threads>(board, id, sends));
    mx::shard_map(mx::make_mesh<x>(detail::access::make<mx::device_set<platform>>(all)),
                  [&](line_device& device) { right += each_collective::sum(device, 1, 1) ? 1 : 0; })();
    CHECK(right == n);
    CHECK(sends == 2 * (n - 1));
    return (heap_in_use() - before) / n;
  };
  const double few = bytes_a_device(100);
  // One int for each pair of devices would add 3,700 bytes.
  CHECK(bytes_a_device(1024) < few + 1000);
}

TEST_CASE("a thread hears from more peers than its first table of senders holds") {
  std::atomic<int> right = 0;
  mx::shard_map(line(150), [&](line_device& device) {
    const auto parts = mx::to_device(device, iota<int>(150, 150 * device.id()));
    const auto dealt = mx::to_host(device, mx::all_to_all<x>(device, parts, 0, 0));
    for (int id = 0; id < 150; ++id) right += dealt(id) == 150 * id + device.id() ? 1 : 0;
  })();
  CHECK(right == 150 * 150);
}

}  // namespace test::scale

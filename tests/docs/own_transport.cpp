// The transport of docs/extending.md.

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include <meshax/backend/cpu/cpu_backend.hpp>
#include <meshax/backend/in_process/thread_transport.hpp>
#include <meshax/meshax.hpp>

#include "support/catch.hpp"

namespace own_transport {

namespace mx = meshax;
namespace detail = meshax::detail;

// [transport]
/// Notes how many bytes one device sends to each peer, and leaves the moving to another transport.
class metered_transport final : public detail::transport {
 public:
  metered_transport(std::unique_ptr<detail::transport> link, std::span<std::size_t> sent)
      : link_(std::move(link)), sent_(sent) {}

  detail::ticket post(const detail::operation& op, const detail::device_group& group,
                      std::span<const detail::transfer> transfers) override {
    for (const detail::transfer& each : transfers) sent_[each.peer] += each.sends ? each.bytes : 0;
    return link_->post(op, group, transfers);
  }
  void join(detail::ticket posted) override { link_->join(posted); }
  void exchange_on_host(const detail::operation& op, const detail::device_group& group, std::span<const std::byte> mine,
                        std::span<std::byte> all) override {
    link_->exchange_on_host(op, group, mine, all);
  }
  bool is_near(const detail::device_group& group) const override { return link_->is_near(group); }
  void abandon() noexcept override { link_->abandon(); }

 private:
  std::unique_ptr<detail::transport> link_;
  std::span<std::size_t> sent_;
};

/// CPU devices, one for each row of the square matrix `sent`, which must outlive them.
inline mx::device_set<mx::cpu::platform> metered_devices(std::vector<std::vector<std::size_t>>& sent) {
  const int count = static_cast<int>(sent.size());
  auto all = std::make_shared<detail::cluster>(count, /*first_local=*/0, /*local_size=*/count, mx::device_options{});
  const auto board = std::make_shared<detail::switchboard>(all->threads());
  for (int id = 0; id < count; ++id) {
    auto link = std::make_unique<detail::thread_transport>(board, id);
    all->add(std::make_shared<detail::cpu_backend>(), std::make_unique<metered_transport>(std::move(link), sent[id]));
  }
  return detail::access::make<mx::device_set<mx::cpu::platform>>(std::move(all));
}
// [transport]

struct x : mx::axis<"x"> {};

TEST_CASE("collectives run over a transport of one's own") {
  using matrix = std::vector<std::vector<std::size_t>>;
  matrix sent(3, std::vector<std::size_t>(3));
  const auto values = mx::shard<mx::spec<x>>(mx::make_mesh<x>(metered_devices(sent)), std::vector{1, 2, 3, 4, 5, 6});

  const auto shifted = mx::shard_map<mx::spec<x>>(
      [](auto& device, auto block) { return mx::ppermute<x>(device, block, mx::shift{1}); })(values);
  CHECK(sent == matrix{{0, 8, 0}, {0, 0, 8}, {8, 0, 0}});
  CHECK(mx::to_host(shifted).to_vector() == std::vector{5, 6, 1, 2, 3, 4});

  const auto join_heads = mx::shard_map<mx::spec<mx::none>>([](auto& device, auto block, int failing) {
    if (device.id() == failing) throw std::out_of_range("on purpose");
    return mx::all_gather_v<x>(device, block.rows(0, device.id()));
  });
  CHECK_THROWS_AS(join_heads(values, 1), std::out_of_range);
  CHECK(mx::to_host(join_heads(values, -1)).to_vector() == std::vector{3, 5, 6});
}

}  // namespace own_transport

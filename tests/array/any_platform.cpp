#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include <cuda/std/functional>

#include "support/machine.hpp"

namespace test::any_platform {

// [header]
// totals.hpp
class totals {
 public:
  explicit totals(int size);
  void add(const std::vector<float>& values);
  std::vector<float> get() const;

 private:
  template <class Platform>
  struct state;
  mx::any_platform<state> state_;
};
// [header]

// [source]
// totals.cu
template <class Platform>
struct totals::state {
  state(const mx::device_set<Platform>& devices, int size)
      : sums(mx::zeros<float, mx::spec<x>>(mx::make_mesh<x>(devices), {size})) {}

  mx::sharded_array<float, mx::spec<x>, mx::mesh<Platform, x>> sums;
};

totals::totals(int size)
    : state_(mx::with_devices(2, [&](const auto& devices) { return mx::any_platform<state>(devices, size); })) {}

void totals::add(const std::vector<float>& values) {
  mx::visit(state_, [&](auto& self) {
    mx::pmap<x>(self.sums.mesh(), cuda::std::plus<float>{})(self.sums, values, mx::into(self.sums));
  });
}

std::vector<float> totals::get() const {
  return mx::visit(state_, [](const auto& self) { return mx::to_host(self.sums).to_vector(); });
}
// [source]

SUITE_CASE("a class that is not a template holds arrays on this machine's devices") {
  totals first(3);
  first.add({1, 2, 3});
  totals second = std::move(first);
  second.add({10, 20, 30});
  CHECK(second.get() == std::vector<float>{11, 22, 33});
  CHECK_ERROR(first.get(), "moved from");  // NOLINT(bugprone-use-after-move)
}

template <class Platform>
struct with_rings {
  with_rings(const mx::device_set<Platform>& devices, std::shared_ptr<int> width)
      : rings(mx::make_mesh<x>(devices), [&](auto& on) { return mx::make_ring<std::int64_t, float, x>(on, *width); }),
        witness(std::move(width)) {}
  with_rings(const with_rings&) = delete;

  mx::per_device<mx::ring<std::int64_t, float, Platform>> rings;
  std::shared_ptr<int> witness;
  bool on_gpus = mx::is_gpu<mx::device_set<Platform>>;
};

SUITE_CASE("any_platform keeps the devices that it is given, and destroys what it replaces", "[one-process]") {
  const auto width = std::make_shared<int>(5);
  const auto facts = [](const auto& self) {
    return std::tuple(self.on_gpus, self.rings[0].size(), self.rings[0].width());
  };
  mx::any_platform<with_rings> held(devices(2), width);
  CHECK(mx::visit(held, facts) == std::tuple(mx::is_gpu<line_mesh>, 2, 5));
  CHECK(width.use_count() == 2);
  held = mx::any_platform<with_rings>(mx::cpu::devices(3), std::make_shared<int>(7));
  CHECK(mx::visit(held, facts) == std::tuple(false, 3, 7));
  CHECK(width.use_count() == 1);
}

}  // namespace test::any_platform

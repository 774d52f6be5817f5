#include "gpu_costs/fusion_costs.hpp"

#include "support/machine.hpp"

namespace test::fusion_costs {

SUITE_CASE("a softmax or a layer normalisation is one kernel, which reads and writes each number once") {
  const auto all = bench::fusion::count_fused();
  CHECK(all.size() == 4);
  for (const auto& map : all) {
    CAPTURE(map.name);
    CHECK(map.launches == 1);
    CHECK(map.bytes_vs_least >= 1);
    CHECK(map.bytes_vs_least <= 1.03);
  }
}

}  // namespace test::fusion_costs

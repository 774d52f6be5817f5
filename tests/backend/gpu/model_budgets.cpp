// The budgets of a whole model's step. bench_gpu_costs prints the same counts.

#include "gpu_costs/model_costs.hpp"
#include "support/catch.hpp"

namespace test::model_budgets {

TEST_CASE("a collection's step on 8 GPUs takes at most 60 launches, 12 NCCL groups and 1 host wait") {
  const bool hashed = GENERATE(false, true);
  const sim::costs few = bench::model::count_step({.hashed = hashed});
  CAPTURE(hashed);
  CHECK(few.launches <= 60);
  CHECK(few.nccl_groups == 7);  // the counts, the keys, four ticks of rows, and the gradients
  CHECK(few.host_waits == 1);

  const sim::costs many = bench::model::count_step({.copies = 10, .hashed = hashed});
  CHECK(many.launches == few.launches);
  CHECK(many.copies == few.copies);
  CHECK(many.nccl_groups == few.nccl_groups);
  CHECK(many.host_waits == few.host_waits);
  CHECK(many.float_atomics == 0);
}

}  // namespace test::model_budgets

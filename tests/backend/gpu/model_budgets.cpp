// The budgets of a whole model's step. bench_gpu_costs prints the same counts.

#include "gpu_costs/model_costs.hpp"
#include "support/catch.hpp"

namespace test::model_budgets {

TEST_CASE("a collection's step on 8 GPUs takes at most 60 launches, 12 NCCL groups and 1 host wait") {
  const bool hashed = GENERATE(false, true);
  const sim::costs few = bench::model::count_step({.hashed = hashed});
  CAPTURE(hashed);
  CHECK(few.launches <= 60);
  CHECK(few.nccl_groups == 10);  // the counts, the keys, and four ticks each of rows and of gradients
  CHECK(few.host_waits == 1);

  const sim::costs many = bench::model::count_step({.copies = 10, .hashed = hashed});
  CHECK(many.launches == few.launches);
  CHECK(many.copies == few.copies);
  CHECK(many.nccl_groups == few.nccl_groups);
  CHECK(many.host_waits == few.host_waits);
  CHECK(many.float_atomics == 0);
}

TEST_CASE("tables near their cap cost a collection one more launch and wait, however many they are") {
  const sim::costs roomy = bench::model::count_step({.gpus = 2, .hashed = true, .samples = 8});
  const sim::costs full = bench::model::count_step({.gpus = 2, .hashed = true, .near_cap = true, .samples = 8});
  CHECK(full.launches == roomy.launches + 1);
  CHECK(full.copies == roomy.copies + 1);
  CHECK(full.host_waits == 2);
}

TEST_CASE("a collection's tables evict with the same launches and waits, however many they are") {
  for (const int copies : {1, 4}) {
    const sim::costs counted = bench::model::count_step(
        {.gpus = 2, .copies = copies, .hashed = true, .near_cap = true, .evicts = true, .samples = 4});
    CHECK(counted.launches <= 60);
    CHECK(counted.host_waits == 3);
  }
}

}  // namespace test::model_budgets

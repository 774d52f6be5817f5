// Counts from the GPU simulator that predict time on a GPU. None of them is a timing. tests/sim/README.md defines them.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <string>

#include "gpu_costs/fusion_costs.hpp"
#include "gpu_costs/map_costs.hpp"
#include "gpu_costs/model_costs.hpp"
#include "gpu_costs/step_costs.hpp"
#include "timing.hpp"

namespace gpu_costs {

using bench::step::count_step;

void report_counts(const std::string& name, const sim::costs& counted) {
  bench::report(name + "_launches", static_cast<double>(counted.launches));
  bench::report(name + "_copies", static_cast<double>(counted.copies));
  bench::report(name + "_nccl_groups", static_cast<double>(counted.nccl_groups));
  bench::report(name + "_host_waits", static_cast<double>(counted.host_waits));
}

void report_calls(const std::string& name, const bench::step::workload& work) { report_counts(name, count_step(work)); }

void report_models() {
  std::puts(
      "# a collection's step for mixed.cfg on 8 GPUs, scaled down with the same placement and ticks; then for ten");
  std::puts(
      "# times its tables and features, and with hashed tables; budgets: 60 launches, 12 NCCL groups, 1 host wait");
  report_counts("model", bench::model::count_step({}));
  report_counts("model_260_features", bench::model::count_step({.copies = 10}));
  report_counts("model_hashed", bench::model::count_step({.hashed = true}));
  report_counts("model_near_cap", bench::model::count_step({.hashed = true, .near_cap = true}));
  report_counts("model_evicting", bench::model::count_step({.hashed = true, .near_cap = true, .evicts = true}));
}

void report_steps() {
  std::puts("# a step of 1,048,570 ids a device, scaled down with the same ticks, on the busiest of 8, 2 and 64 GPUs");
  std::puts("# budgets on 8 and 2: 50 launches, 12 NCCL groups, 1 host wait");
  report_calls("step", {.gpus = 8});
  report_calls("two_gpus_step", {.gpus = 2});
  std::puts("# on 64 the batch is so small that its two sorts take one pass; a full one takes 6 more launches");
  report_calls("many_gpus_step", {.gpus = 64, .ids = 256});
  std::puts("# a step of 1,000 ids a device on 8 GPUs, which takes one tick");
  report_calls("small_step", {.gpus = 8, .ids = 1000, .stands_for = 1000});

  std::puts("# on one GPU; the budget for bytes is 1.3, and a bag has 4 ids");
  const auto plain = count_step({.ids = 8192});
  const auto pooled = count_step({.ids = 8192, .ids_a_bag = 4});
  bench::report("step_bytes_vs_least", plain.bytes_vs_least());
  bench::report("pooled_step_bytes_vs_least", pooled.bytes_vs_least());
  bench::report("pooled_step_extra_host_waits", static_cast<double>(pooled.host_waits - plain.host_waits));

  std::puts(
      "# one key is a tenth of the batch; budgets: 1 atomic on one address for every 256 ids, and none on floats");
  constexpr int ids = 8192;
  const auto hot = count_step({.gpus = 2, .ids = ids, .hot_key = true});
  bench::report("hot_key_atomics_per_256_ids", static_cast<double>(hot.same_address_atomics) * 256 / ids);
  bench::report("hot_key_float_atomics", static_cast<double>(hot.float_atomics));
}

void report_maps() {
  std::puts("# maps on one GPU; the budget is 1.1");
  double worst = 0;
  double overwriting = 0;
  for (const auto& map : bench::maps::count_maps()) {
    bench::report("vmap_" + map.name + "_sectors_vs_least", map.sectors_vs_least);
    double& of_its_kind = map.loads_in_vain ? overwriting : worst;
    of_its_kind = std::max(of_its_kind, map.sectors_vs_least);
  }
  std::puts("# the worst of all cases but overwritten_rows");
  bench::report("vmap_worst_sectors_vs_least", worst);
  std::puts("# those MISS the budget: a map loads the rows of into(), since a plain function may read them");
  bench::report("vmap_worst_overwritten_rows_sectors_vs_least", overwriting);
}

void report_fusion() {
  std::puts("# xmap's reductions along rows, on one GPU");
  for (const auto& map : bench::fusion::count_fused()) {
    bench::report("xmap_" + map.name + "_launches", static_cast<double>(map.launches));
    bench::report("xmap_" + map.name + "_bytes_vs_least", map.bytes_vs_least);
  }
}

}  // namespace gpu_costs

int main(int argc, char** /*argv*/) try {
  if (argc > 1) {
    std::fputs("usage: bench_gpu_costs\n", stderr);
    return 2;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("# SIMULATED: nothing below ran on a GPU");
  gpu_costs::report_steps();
  gpu_costs::report_models();
  gpu_costs::report_maps();
  gpu_costs::report_fusion();
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}

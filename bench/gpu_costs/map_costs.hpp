#pragma once

// The sectors that maps touch on a simulated GPU. bench_gpu_costs prints them, and the GPU backend's tests hold them to
// their budget.

#include <string>
#include <vector>

#include <sim/control.hpp>

#include "gpu_costs/map_cases.hpp"

namespace bench::maps {

inline constexpr double sector_budget = 1.1;

struct map_costs {
  std::string name;
  double sectors_vs_least = 0;
  bool loads_in_vain = false;
};

/// Resets the simulator, and counts every case. Throws if a result is wrong or a rule is broken.
inline std::vector<map_costs> count_maps() {
  constexpr index_t count = index_t{1} << 16;
  constexpr double sector_bytes = 32;
  sim::reset({.gpus = 1});
  std::vector<map_costs> all;
  cases<no_peers>(count, [&](const map_case& map) {
    sim::reset_counts();
    map.enqueue();
    const double bytes = sector_bytes * static_cast<double>(sim::counts().sectors);
    all.push_back({map.name, bytes / static_cast<double>(map.least_bytes), map.loads_in_vain});
    if (const auto broken = sim::violations(); !broken.empty()) throw mx::error(map.name + ": " + broken.front());
    if (!map.is_right()) throw mx::error(map.name + " gave a wrong result");
  }).visit_all();
  return all;
}

}  // namespace bench::maps

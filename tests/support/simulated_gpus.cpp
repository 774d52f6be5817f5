#include <string>
#include <utility>

#include <sim/control.hpp>

#include "support/gpus.hpp"
#include "support/session.hpp"

namespace test {
namespace {

[[maybe_unused]] const bool leaves_out_large_cases = (left_out = "~[large]") != nullptr;

}  // namespace

const bool simulated = true;

void reset_gpus() {
  sim::reset(
      {.gpus = std::stoi(setting("MESHAX_SIM_GPUS", "8")), .seed = std::stoull(setting("MESHAX_SIM_SEED", "1"))});
}

std::vector<std::string> gpu_faults() {
  std::vector<std::string> faults = sim::violations();
  const sim::resources live = sim::live();
  for (const auto& [count, kind] : {std::pair{live.allocations, "allocations"},
                                    {live.streams, "streams"},
                                    {live.events, "events"},
                                    {live.pools, "pools"},
                                    {live.comms, "communicators"},
                                    {live.graphs, "graphs"}}) {
    if (count != 0) faults.push_back("leak: " + std::to_string(count) + ' ' + kind);
  }
  return faults;
}

std::optional<int> live_allocations() { return sim::live().allocations; }
std::optional<std::int64_t> calls_of(std::string_view cuda_function) { return sim::calls(cuda_function); }

}  // namespace test

// test_tutorials_sim NAME nccl|copies runs one tutorial on simulated GPUs. It fails if the tutorial does, breaks a rule
// of the simulator, leaks, or does not use the GPUs.

#include <cstdio>
#include <string>
#include <string_view>

#include <sim/control.hpp>

#include "tutorials.hpp"

int main(int argc, char** argv) {
  if (argc != 3 || !tutorials.contains(argv[1])) {
    std::fputs("usage: test_tutorials_sim NAME nccl|copies\n", stderr);
    return 2;
  }
  for (const unsigned seed : {1, 2, 3}) {
    sim::reset({.gpus = std::string_view(argv[2]) == "copies" ? 1 : 8, .seed = seed});
    const int status = tutorials.at(argv[1])();
    auto faults = sim::violations();
    if (sim::live() != sim::resources{}) faults.emplace_back("resources leaked");
    if (sim::device_to_host_copies() == 0) faults.emplace_back("no result came from a GPU");
    for (const std::string& fault : faults) std::fprintf(stderr, "seed %u: %s\n", seed, fault.c_str());
    if (status != 0 || !faults.empty()) return 1;
  }
  return 0;
}

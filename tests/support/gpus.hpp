#pragma once

// What differs between real GPUs and simulated ones, for tests whose object file serves both. A program links either
// real_gpus.cpp or simulated_gpus.cpp.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace test {

extern const bool simulated;

/// Gives the next case a fresh machine, where that can be done.
void reset_gpus();

/// The rules that were broken since then, and what has leaked.
std::vector<std::string> gpu_faults();

// Only the simulator knows these.
std::optional<int> live_allocations();
std::optional<std::int64_t> calls_of(std::string_view cuda_function);

}  // namespace test

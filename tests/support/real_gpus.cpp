#include "support/gpus.hpp"

namespace test {

const bool simulated = false;

void reset_gpus() {}
std::vector<std::string> gpu_faults() { return {}; }
std::optional<int> live_allocations() { return std::nullopt; }
std::optional<std::int64_t> calls_of(std::string_view /*cuda_function*/) { return std::nullopt; }

}  // namespace test

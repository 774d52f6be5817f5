#pragma once

#include "warp.hpp"

namespace sim::ptx {

/// Runs a function that the CUDA runtime supplies to kernels: that of printf, assert, malloc or free.
void system_call(warp& w, const instruction& call, lane_mask lanes, std::string_view name);

}  // namespace sim::ptx

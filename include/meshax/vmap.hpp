#pragma once

// vmap alone, on the caller's own memory: no mesh, no threads and no NCCL.

#include <meshax/backend/cpu/executor.hpp>
#include <meshax/core/tree/tree_map.hpp>
#include <meshax/map/mistakes.hpp>
#include <meshax/map/vmap.hpp>
#include <meshax/primitives/group_reduce.hpp>
#include <meshax/random/distributions.hpp>
#include <meshax/simd/math.hpp>
#include <meshax/version.hpp>

#ifdef __CUDACC__
#include <meshax/backend/gpu/executor.hpp>
#endif

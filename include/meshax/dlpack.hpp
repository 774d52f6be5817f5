#pragma once

// DLPack in and out, without copies. It needs dlpack.h 0.6 or later, or a copy such as ATen's included first.

#include <meshax/backend/cpu/executor.hpp>
#include <meshax/interop/from_dlpack.hpp>
#include <meshax/interop/to_dlpack.hpp>

#ifdef __CUDACC__
#include <meshax/backend/gpu/handover.hpp>
#endif

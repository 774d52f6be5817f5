#pragma once

// clang's tools read this before a CUDA file. Unlike nvcc, clang refuses a host function even in a decltype that a
// device function reaches, such as std::declval. So to clang, meshax's device functions are for both sides.

#include <meshax/core/config.hpp>

#undef MESHAX_DEVICE
#define MESHAX_DEVICE MESHAX_HOST_DEVICE

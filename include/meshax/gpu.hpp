#pragma once

// GPU devices. Include it only from files that are compiled as CUDA.

#include <meshax/backend/gpu/devices.hpp>
#include <meshax/backend/gpu/executor.hpp>
#include <meshax/backend/gpu/handover.hpp>

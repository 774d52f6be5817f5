#pragma once

#include <memory>

#include <meshax/backend/cpu/platform.hpp>
#include <meshax/runtime/cores.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax::cpu {

/// The most CPU devices in one process. Every pair has a queue, so their memory grows with the square.
inline constexpr int max_devices = 4096;

/// `count` devices, each a thread; by default one a core. There may be more devices than cores.
MESHAX_INLINE device_set<platform> devices(int count = detail::usable_cores(), const device_options& options = {});

}  // namespace meshax::cpu

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/cpu/impl/devices.ipp>
#endif

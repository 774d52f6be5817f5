#pragma once

// ring_lookup alone, with the devices, arrays and shard_map that it needs: no other maps, collectives or tracing.

#include <meshax/array/shard.hpp>
#include <meshax/array/to_host.hpp>
#include <meshax/lookup/ring_lookup.hpp>
#include <meshax/map/shard_map.hpp>
#include <meshax/runtime/per_device.hpp>
#include <meshax/version.hpp>
#include <meshax/with_devices.hpp>

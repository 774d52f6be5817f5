#pragma once

// Arrays, maps, collectives and the ring, with CPU devices and, in a file compiled as CUDA, GPUs.

#include <meshax/array/array_layout.hpp>
#include <meshax/array/concatenate.hpp>
#include <meshax/array/mistakes.hpp>
#include <meshax/array/shard.hpp>
#include <meshax/array/to_host.hpp>
#include <meshax/array/visualize.hpp>
#include <meshax/collective/all_gather.hpp>
#include <meshax/collective/all_to_all.hpp>
#include <meshax/collective/assume_replicated.hpp>
#include <meshax/collective/host_numbers.hpp>
#include <meshax/collective/mistakes.hpp>
#include <meshax/collective/pbroadcast.hpp>
#include <meshax/collective/pmean.hpp>
#include <meshax/collective/ppermute.hpp>
#include <meshax/collective/pscan.hpp>
#include <meshax/collective/psum.hpp>
#include <meshax/collective/psum_scatter.hpp>
#include <meshax/collective/reshard.hpp>
#include <meshax/collective/trees.hpp>
#include <meshax/lookup/ring_lookup.hpp>
#include <meshax/lookup/ring_push.hpp>
#include <meshax/lookup/statistics.hpp>
#include <meshax/map/pmap.hpp>
#include <meshax/map/shard_map.hpp>
#include <meshax/random/fill.hpp>
#include <meshax/ring/ring_all_to_all_v.hpp>
#include <meshax/runtime/graph.hpp>
#include <meshax/runtime/per_device.hpp>
#include <meshax/runtime/with_streams.hpp>
#include <meshax/trace/trace.hpp>
#include <meshax/version.hpp>
#include <meshax/vmap.hpp>
#include <meshax/with_devices.hpp>
#include <meshax/xmap/xmap.hpp>

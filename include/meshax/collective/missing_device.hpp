#pragma once

// JAX's collectives take no device. These overloads turn that habit into one readable error.

#include <meshax/array/block.hpp>

// The result is the argument, so that no second error follows.
#define MESHAX_NEEDS_DEVICE(name)                                                                      \
  template <class... Over, any_block Block, class... Rest>                                             \
  Block name(const Block& values, const Rest&...) {                                                    \
    static_assert(!any_block<Block>, "meshax: give the device first: " #name "<axes>(device, block)"); \
    return values;                                                                                     \
  }

namespace meshax {

MESHAX_NEEDS_DEVICE(all_gather)
MESHAX_NEEDS_DEVICE(all_to_all)
MESHAX_NEEDS_DEVICE(pbroadcast)
MESHAX_NEEDS_DEVICE(pmax)
MESHAX_NEEDS_DEVICE(pmean)
MESHAX_NEEDS_DEVICE(pmin)
MESHAX_NEEDS_DEVICE(ppermute)
MESHAX_NEEDS_DEVICE(psend)
MESHAX_NEEDS_DEVICE(psum)
MESHAX_NEEDS_DEVICE(psum_scatter)

}  // namespace meshax

#undef MESHAX_NEEDS_DEVICE

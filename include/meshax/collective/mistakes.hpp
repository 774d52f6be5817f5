#pragma once

// Collectives that are written as in JAX. Each overload is an error that names the fix.

#include <meshax/array/sharded_array.hpp>
#include <meshax/collective/pending.hpp>
#include <meshax/core/mistake.hpp>

// The result is the argument where there is one, so that no second error follows.
#define MESHAX_DETAIL_MISTAKES(name, arguments)                                                                        \
  template <class... Over, any_block Block, class... Rest>                                                             \
  Block name(const Block& values, const Rest&...) {                                                                    \
    static_assert(!any_block<Block>, "meshax: give the device first: " #name "<axes>(device, block" arguments ")");    \
    return values;                                                                                                     \
  }                                                                                                                    \
  template <class... Over, block_tree Tree, class... Rest>                                                             \
  Tree name(const Tree& tree, const Rest&...) {                                                                        \
    static_assert(!block_tree<Tree>, "meshax: give the device first: " #name "<axes>(device, tree" arguments ")");     \
    return tree;                                                                                                       \
  }                                                                                                                    \
  template <class... Over, mesh_array Array, class... Rest>                                                            \
  Array name(const Array&, const Rest&...) {                                                                           \
    static_assert(!mesh_array<Array>, "meshax: a collective takes blocks, not a whole array; call " #name              \
                                      " in a shard_map body, or move the array with reshard");                         \
    return detail::stand_in<Array>();                                                                                  \
  }                                                                                                                    \
  template <class... Over, class Mesh, any_block Block>                                                                \
  Block name(const device<Mesh>&, const Block& values, detail::anything, detail::anything = 0, detail::anything = 0,   \
             detail::anything = 0) {                                                                                   \
    static_assert(!any_block<Block>,                                                                                   \
                  "meshax: write " #name "<axes>(device, block" arguments                                              \
                  "), with tags for the axes; options such as tiled, along{1} and async may follow");                  \
    return values;                                                                                                     \
  }                                                                                                                    \
  template <class... Over, class Mesh>                                                                                 \
  auto name(const device<Mesh>&, detail::anything, detail::anything = 0, detail::anything = 0, detail::anything = 0) { \
    static_assert(detail::never<Mesh>,                                                                                 \
                  "meshax: write " #name "<axes>(device, block" arguments                                              \
                  "), with a block of this device: pass an array to shard_map as an argument, and wait() for a "       \
                  "pending result. A struct of blocks needs BOOST_HANA_DEFINE_STRUCT");                                \
  }

namespace meshax {

MESHAX_DETAIL_MISTAKES(all_gather, "")
MESHAX_DETAIL_MISTAKES(all_to_all, ", split, concat")
MESHAX_DETAIL_MISTAKES(pbroadcast, ", source")
MESHAX_DETAIL_MISTAKES(pmax, "")
MESHAX_DETAIL_MISTAKES(pmean, "")
MESHAX_DETAIL_MISTAKES(pmin, "")
MESHAX_DETAIL_MISTAKES(ppermute, ", shift{1}")
MESHAX_DETAIL_MISTAKES(pscan, "")
MESHAX_DETAIL_MISTAKES(psend, ", shift{1}")
MESHAX_DETAIL_MISTAKES(psum, "")
MESHAX_DETAIL_MISTAKES(psum_scatter, "")

}  // namespace meshax

#undef MESHAX_DETAIL_MISTAKES

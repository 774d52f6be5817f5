#pragma once

// What a caller says about a map, and what a map says about itself.

#include <cstdint>
#include <string>

#include <meshax/core/config.hpp>
#include <meshax/core/error.hpp>

namespace meshax {

/// In in_axes: every element gets the whole argument.
inline constexpr int broadcast = -1000;

/// The dimension that is mapped in each input, or one dimension for all. A negative one counts from the end.
template <int... Dimensions>
struct in_axes {};

/// Where the mapped dimension lies in each result, or one place for all.
template <int... Dimensions>
struct out_axes {};

struct map_options {
  /// A device runs at most this many elements in one loop, kernel or batched call. Zero means no limit.
  index_t chunk_elements = 0;

  /// The number of elements. Needed only where no argument has an extent, as with raw pointers.
  index_t size = -1;
};

/// What a map picks for some arguments.
struct explanation {
  std::string method;                 ///< how one device runs its elements
  int devices = 1;                    ///< devices that share the elements; replicas are not counted
  index_t elements_per_device = 0;    ///< on this process's busiest device
  index_t chunks = 0;                 ///< on that device
  int lanes = 1;                      ///< SIMD lanes on a CPU; threads an element on a GPU
  std::uint64_t bytes_moved = 0;      ///< between devices
  std::uint64_t bytes_from_host = 0;  ///< from the host to this process's devices
};

MESHAX_INLINE std::string to_string(const explanation& plan);

/// Says what `map(arguments...)` would do, without doing it. Print the result with to_string.
template <class Map, class... Arguments>
  requires requires { typename Map::explained_by; }
typename Map::explained_by explain(const Map& map, const Arguments&... arguments) {
  return map.explain(arguments...);
}

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/map/impl/options.ipp>
#endif

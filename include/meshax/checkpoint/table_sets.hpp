#pragma once

// A ring over some of the mesh's axes is one of several, each with its own set of tables. Sets that are equal are saved
// once, and sets that differ are saved as one table each.

#include <cstdint>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_port.hpp>

namespace meshax::detail {

struct table_sets {
  std::vector<int> of_device;  // numbered in the order of their first devices
  std::vector<int> position;   // of each device on its ring
  int count = 0;
  std::uint64_t fingerprint = 0;
};

/// From any one of the rings: the others are the same but for a shift of their devices' numbers.
MESHAX_INLINE table_sets find_sets(const device_group& ring, int devices);

/// The name under which a set is saved.
MESHAX_INLINE std::string name_of_set(const std::string& name, int set);

/// The names of the saved tables that the sets restore: one for each, or one for all. Throws if they cannot be paired.
MESHAX_INLINE std::vector<std::string> saved_sets(const stored_folder& from, const std::string& name,
                                                  const table_sets& sets);

/// Of all that a save would write, wherever the entries lie. Blocks.
MESHAX_INLINE std::uint64_t contents_fingerprint(const table_port& port);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_sets.ipp>
#endif

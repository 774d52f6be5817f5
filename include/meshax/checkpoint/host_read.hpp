#pragma once

// Reads the blocks of a process's devices into host memory. A compressed chunk can only be decoded from its start, and
// Orbax makes one of each shard, however large. So devices that need the same chunk share the work of decoding it.

#include <vector>

#include <meshax/checkpoint/zarr/array_reader.hpp>

namespace meshax::detail {

class host_read {
 public:
  /// `array` must outlive it.
  MESHAX_INLINE host_read(const stored_array& array, std::vector<host_box> blocks, int cores);

  /// Does the share of device `i`, which may fill parts of other blocks. Shares may run at the same time.
  MESHAX_INLINE void run(int i) const;

 private:
  struct task {
    box chunk;
    std::vector<int> blocks;
  };

  MESHAX_INLINE void plan(int cores);

  const stored_array* array_;
  std::vector<host_box> blocks_;
  std::vector<std::vector<task>> tasks_;  // of each device; none if each reads its own block
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/host_read.ipp>
#endif

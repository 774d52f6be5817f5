#pragma once

// What devices tell each other about their items, such as lengths. A number takes a byte for each 7 of its bits, so
// that a thousand processes can gather the shapes of a thousand arrays.

#include <cstdint>
#include <string>
#include <vector>

#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

class number_list {
 public:
  MESHAX_INLINE void add(std::uint64_t number);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// Every device's list, to be read from the front.
class device_numbers {
 public:
  /// For devices that are all local, or that all have the one list given.
  MESHAX_INLINE device_numbers(const std::vector<number_list>& lists, int devices);

  /// For one device in each process, where no list has more than `longest` bytes. Collective.
  MESHAX_INLINE device_numbers(cluster& devices, const operation& op, const number_list& mine, std::size_t longest);

  int devices() const { return static_cast<int>(next_.size()); }
  MESHAX_INLINE index_t next(int device);

 private:
  std::vector<char> bytes_;
  std::vector<std::size_t> next_;  // for each device
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/device_numbers.ipp>
#endif

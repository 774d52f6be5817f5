#pragma once

// What a thread has learnt, through fences, of the progress of other threads: a vector clock over every warp of every
// launch. It is an immutable binary trie whose copies share their nodes, so a join costs only what the two differ in.

#include <memory>

#include "instruction.hpp"

namespace sim::ptx {

/// For each lane of a warp, the clock before which its accesses are known.
using lane_clocks = std::array<std::uint32_t, warp_size>;

class knowledge {
 public:
  knowledge() = default;
  knowledge(word warp_id, const lane_clocks& clocks);

  bool empty() const { return root_ == nullptr; }
  std::uint32_t clock_of(word warp_id, int lane) const;
  void join(const knowledge& other) { root_ = joined(root_, other.root_); }

 private:
  struct node;
  using link = std::shared_ptr<const node>;

  static link joined(const link& a, const link& b);

  link root_;
};

}  // namespace sim::ptx

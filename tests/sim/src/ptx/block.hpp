#pragma once

// A block of threads: its warps, its shared memory and its barriers.

#include "warp.hpp"

namespace sim::ptx {

enum class barrier_kind : std::uint8_t { sync, arrive, count, all, any };

class block {
 public:
  explicit block(grid& owner);
  block(const block&) = delete;
  block& operator=(const block&) = delete;

  /// Makes it the block of that number, with nothing left of the last.
  void start(word index);

  word index() const { return index_; }
  grid& own_grid() const { return grid_; }
  std::span<warp> warps() { return warps_; }
  const memory_range& locate(word address, word size, int lane);

  /// The lanes reach barrier `id`, which `threads` threads must reach; zero means the whole block. Those of an
  /// `aligned` one must all be at one instruction. `votes` counts towards its result.
  void arrive(warp& w, lane_mask lanes, word id, word threads, barrier_kind kind, bool aligned, lane_mask votes);

  block_order order;

 private:
  struct shared_variable {
    memory_range range;
    std::vector<std::byte> data;
    std::vector<std::uint8_t> defined;
    shadow accesses;
  };

  struct barrier {
    const instruction* first = nullptr;
    word arrived = 0;  ///< as if every warp were whole
    int voters = 0;
    int votes = 0;
    std::array<lane_mask, warp_size> waiting{};
    knowledge told;
  };

  void release(barrier& b, bool whole_block);

  grid& grid_;
  word index_ = 0;
  std::vector<warp> warps_;
  std::vector<warp_order*> orders_;
  std::deque<shared_variable> shared_;
  std::array<barrier, 16> barriers_;
};

}  // namespace sim::ptx

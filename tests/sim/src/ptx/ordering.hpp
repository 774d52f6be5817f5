#pragma once

// Which earlier accesses a thread is ordered after, by PTX's memory model: through its own program, its stream, the
// barriers of its warp and block, and releases that it has acquired. A shuffle or a vote is no barrier.

#include <map>
#include <span>

#include "../machine.hpp"
#include "knowledge.hpp"

namespace sim::ptx {

/// Names a thread of any launch since the reset.
struct thread_id {
  static constexpr int warp_shift = 5;
  static constexpr int block_shift = 10;
  static constexpr int launch_shift = 41;
  static constexpr word most_launches = word{1} << (64 - launch_shift);

  static thread_id of(word launch, word block, word thread) {
    return {launch << launch_shift | block << block_shift | thread};
  }
  word launch() const { return bits >> launch_shift; }
  word block() const { return (bits & low_bits(launch_shift)) >> block_shift; }
  word thread() const { return bits & low_bits(block_shift); }
  word warp_id() const { return bits >> warp_shift; }
  word block_id() const { return bits >> block_shift; }
  int lane() const { return static_cast<int>(bits % warp_size); }

  word bits = 0;
};

struct access {
  thread_id by;
  std::uint32_t clock = 0;  ///< of its warp; zero for no access
  std::uint32_t site : 23 = 0;
  bool writes : 1 = false;
  memory_scope scope = memory_scope::none;
};

/// Numbers an instruction that accesses memory.
std::uint32_t add_site(const instruction& i);
/// The instruction, the thread and, if it is not of `launch`, the kernel.
std::string describe(const access& a, word launch);

/// Whether `op` follows the whole of that launch.
bool follows_launch(const detail::operation& op, word launch);

/// What releases have left at one address, for each block, each GPU and the system.
using released_knowledge = std::map<std::pair<memory_scope, word>, knowledge>;

class warp_order;

struct block_order {
  const detail::operation* op = nullptr;
  std::array<std::uint32_t, warp_size> at_barrier{};  ///< each warp's clock at the last barrier of the whole block
  knowledge summary;                                  ///< the same, once a release has needed it

  /// A barrier of the whole block.
  void meet(std::span<warp_order* const> warps);
};

class warp_order {
 public:
  void start(thread_id first, block_order& block);

  access access_by(int lane, const instruction& i, bool writes) const {
    return {{first_.bits + lane}, clock_, i.site & 0x7F'FFFF, writes, i.scope};
  }

  bool follows(int lane, const access& past) const {
    const word differs = past.by.bits ^ (first_.bits + lane);
    if (differs == 0) return true;
    if (differs >> thread_id::launch_shift != 0) {
      if (follows_launch(*block_->op, past.by.launch())) return true;
    } else if (differs >> thread_id::warp_shift == 0) {
      if (past.clock < all_met_) return true;
    } else if (differs >> thread_id::block_shift == 0) {
      if (past.clock < block_->at_barrier[past.by.thread() / warp_size]) return true;
    }
    return lanes_ && has_learnt(lane, past);
  }

  /// A barrier of some lanes, or of all that the warp has.
  void meet(lane_mask lanes, bool whole_warp);
  /// The two halves of a barrier of several warps.
  knowledge tell(lane_mask lanes);
  void learn(lane_mask lanes, const knowledge& told);

  void fence(lane_mask lanes, memory_scope scope);
  /// An access that has a scope reads the address.
  void observe(int lane, const instruction& i, const released_knowledge& there);
  bool has_something_to_release(const instruction& i) const { return i.releases || lanes_; }
  /// An access that has a scope writes it.
  void publish(int lane, const instruction& i, released_knowledge& there);

 private:
  friend block_order;

  using by_scope = std::array<knowledge, 4>;

  /// Only warps that use fences, or barriers of some lanes, need this.
  struct lane_state {
    lane_clocks met{};
    knowledge known;
    by_scope fenced;    ///< all that it knew at its last fence
    by_scope observed;  ///< what its next fence will acquire
  };

  lane_state& state_of(int lane);
  bool has_learnt(int lane, const access& past) const;
  /// All that the lane is ordered after, with its own accesses so far.
  knowledge snapshot(int lane);
  std::pair<memory_scope, word> domain(int scope) const;

  thread_id first_;
  block_order* block_ = nullptr;
  std::uint32_t clock_ = 1;
  std::uint32_t all_met_ = 0;
  std::unique_ptr<std::array<lane_state, warp_size>> lanes_;
};

}  // namespace sim::ptx

#pragma once

// A warp: its registers, and where each lane is in the program. Lanes that are at one place run together. Others take
// turns, the hindmost first, so that they meet again after a branch.

#include "grid_memory.hpp"
#include "module.hpp"

namespace sim::ptx {

class block;
class grid;

/// A chain of calls. Lanes that came the same way share one.
struct call_frame {
  const function* called = nullptr;
  const program* code = nullptr;
  const call_frame* parent = nullptr;
  const instruction* call = nullptr;
  std::uint32_t register_base = 0;
  std::uint32_t local_base = 0;
  std::uint32_t depth = 0;
};

/// What a lane's cp.async has read, and not yet written.
struct pending_copy {
  const instruction* begun_by = nullptr;
  int lane = 0;
  word target = 0;
  word bytes = 0;
  word commits = 0;  ///< by its lane, since it began
  std::array<std::uint8_t, 16> data{};
  std::array<byte_mark, 16> marks{};
};

class warp {
 public:
  void start(block& owner, int index);
  /// Runs at most that many instructions. Throws the faults that it meets.
  void run(int instructions);

  lane_mask existing() const { return existing_; }
  lane_mask alive() const { return alive_; }
  lane_mask waiting() const { return waiting_; }
  bool can_run() const { return (alive_ & ~waiting_) != 0; }
  /// The instruction that runs, or that ran last.
  const instruction& running() const { return *running_; }

  int index() const { return index_; }
  block& own_block() const { return *block_; }
  grid& own_grid() const { return *grid_; }
  detail::context where() const;
  const call_frame& frame() const { return *frame_; }

  const lane_values& values(operand o) const { return (o.constant ? constants_ : registers_)[o.index]; }
  const lane_flags& flags(operand o) const { return (o.constant ? constant_flags_ : register_flags_)[o.index]; }
  lane_mask truth(operand o) const { return o.negated ? ~flags(o).truth : flags(o).truth; }
  lane_values& result(operand o) { return registers_[o.index]; }
  lane_flags& result_flags(operand o) { return register_flags_[o.index]; }
  void set_truth(operand o, lane_mask truth, lane_mask lanes) { blend(result_flags(o).truth, truth, lanes); }
  void mark(operand o, lane_mask undefined, lane_mask computed, lane_mask lanes) {
    blend(result_flags(o).undefined, undefined, lanes);
    blend(result_flags(o).computed, computed, lanes);
  }
  void fill(operand o, word value, lane_mask lanes);
  /// Throws a fault if the operand is undefined in any of the lanes. `use` says what it is.
  void require_defined(operand o, lane_mask lanes, const char* use) const;

  void jump(lane_mask lanes, const instruction* target);
  void call(lane_mask lanes, function& callee);
  void return_from_function(lane_mask lanes);
  void exit(lane_mask lanes);
  /// The lanes stay at the running instruction until they are woken.
  void wait(lane_mask lanes);
  void wake(lane_mask lanes) { waiting_ &= ~lanes; }
  const instruction& waits_at(int lane) const { return next_[lane][-1]; }

  /// Calls `f(instruction, lanes)` for each place where some of the lanes wait, with that place's registers in view.
  template <class F>
  void for_places(lane_mask lanes, F f) {
    const call_frame* before = frame_;
    while (lanes != 0) {
      const int lane = first_lane(lanes);
      const lane_mask together = beside(lane, lanes);
      view(*frames_[lane]);
      f(waits_at(lane), together);
      lanes &= ~together;
    }
    view(*before);
  }

  /// The range that holds those bytes, at a generic address. Throws a fault if none does.
  const memory_range& locate(word address, word size, int lane);
  /// The warp has read memory that others may change. Equal signatures mean the same values at the same addresses.
  void polled(word signature);

  warp_order order;
  lane_mask carry = 0;
  std::vector<pending_copy> copies;

 private:
  struct local_memory {
    std::vector<std::byte> data;
    std::vector<std::uint8_t> defined;
  };

  bool gather();
  void progressed();
  lane_mask beside(int lane, lane_mask among) const;
  void view(const call_frame& f);
  void open_frame(const call_frame& f, lane_mask lanes);
  void copy_slots(lane_mask lanes, std::uint32_t to_base, const std::vector<slot>& to, std::uint32_t from_base,
                  const std::vector<slot>& from);
  void park(lane_mask lanes, const instruction* next, const call_frame* f);
  void spread_undefined(const instruction& i, lane_mask lanes);

  block* block_ = nullptr;
  grid* grid_ = nullptr;
  int index_ = 0;
  lane_mask existing_ = 0, alive_ = 0, waiting_ = 0;
  lane_mask spinning_ = 0;  ///< these let the others go first
  std::array<const instruction*, warp_size> next_{};
  std::array<const call_frame*, warp_size> frames_{};

  // The lanes that run now. Their entries in next_ are stale until they are parked.
  lane_mask active_ = 0;
  const instruction* running_ = nullptr;
  const instruction* upcoming_ = nullptr;
  const call_frame* frame_ = nullptr;
  std::uint32_t rank_of_others_ = 0;  ///< they stop there; zero stops them at once

  std::vector<lane_values> register_stack_;
  std::vector<lane_flags> flag_stack_;
  lane_values* registers_ = nullptr;
  lane_flags* register_flags_ = nullptr;
  const lane_values* constants_ = nullptr;
  const lane_flags* constant_flags_ = nullptr;
  std::array<local_memory, warp_size> locals_;
  memory_range local_range_;

  std::array<word, 4> recent_polls_{};
  unsigned repeated_polls_ = 0;
  bool yields_ = false;
};

/// Sets each lane of the first result to `f(lane)`.
template <class F>
void compute(warp& w, const instruction& i, lane_mask lanes, F f) {
  lane_values& result = w.result(i.out[0]);
  if (lanes != all_lanes) return for_lanes(lanes, [&](int lane) { result[lane] = f(lane); });
  for (int lane = 0; lane < warp_size; ++lane) result[lane] = f(lane);
}

}  // namespace sim::ptx

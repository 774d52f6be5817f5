#include "grid.hpp"

#include <cstring>
#include <numeric>

#include "addresses.hpp"

namespace sim::ptx {
namespace {

constexpr std::size_t usual_resident_blocks = 3;
constexpr std::size_t most_resident_blocks = std::size_t{detail::multiprocessors} * detail::blocks_a_multiprocessor;
constexpr std::size_t longest_turn = 256;

/// The host thread that runs a kernel may have its own rounding, or flush subnormal numbers.
class default_float_environment {
 public:
  default_float_environment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);  // NOLINT(performance-no-int-to-ptr)
  }
  default_float_environment(const default_float_environment&) = delete;
  default_float_environment& operator=(const default_float_environment&) = delete;
  ~default_float_environment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace

grid::grid(const launch& launched, const detail::operation& op)
    : launch_(launched),
      op_(op),
      number_(detail::the_machine().launches.size()),
      random_(static_cast<std::uint32_t>(detail::the_machine().random())),
      memory_(op),
      parameter_range_{.base = window_of(state_space::parameter),
                       .bytes = launch_.parameters.size(),
                       .data = launch_.parameters.data(),
                       .read_only = true},
      first_frame_{launched.kernel, &launched.kernel->decoded()},
      started_(word{launched.blocks.x} * launched.blocks.y * launched.blocks.z),
      unstarted_(started_.size()),
      room_(usual_resident_blocks) {
  detail::the_machine().launches.push_back(static_cast<const detail::operation_id&>(op));
  cursor_ = random(unstarted_);
  do stride_ = 1 + random(unstarted_);
  while (std::gcd(stride_, unstarted_) != 1);
  if (!launched.cooperative) return;
  constexpr std::size_t workspace_bytes = 8;
  workspace_ = detail::allocate(workspace_bytes, detail::memory_kind::device, op.where);
  std::memset(detail::open_view(*workspace_), 0, workspace_bytes);
  std::ranges::fill(workspace_->defined, 1);
  --detail::the_machine().allocations;  // The program never frees it.
}

grid::~grid() {
  if (workspace_ && !workspace_->freed) detail::deallocate(*workspace_);
}

const call_frame& grid::frame_of(const call_frame& caller, const instruction& call, function& callee) {
  constexpr std::uint32_t alignment = 16;
  const std::uint32_t local_base =
      (caller.local_base + caller.code->frame_bytes + alignment - 1) / alignment * alignment;
  const std::uint32_t register_base = caller.register_base + caller.code->registers;
  const call_frame inner{&callee, &callee.decoded(), &caller, &call, register_base, local_base, caller.depth + 1};
  return frames_.try_emplace({&caller, &call, &callee}, inner).first->second;
}

word grid::next_block() {
  while (started_[cursor_]) cursor_ = (cursor_ + stride_) % started_.size();
  started_[cursor_] = true;
  --unstarted_;
  return cursor_;
}

detail::progress grid::advance() {
  const default_float_environment environment;
  memory_.resume();
  progressed_ = false;
  idleness_ = 0;
  while (!failed_ && (unstarted_ > 0 || !resident_.empty())) {
    if (idleness_ >= idleness_for_new_block && unstarted_ > 0 && room_ < most_resident_blocks) {
      // A GPU starts blocks in order, and CUB's look-back waits for earlier ones. So from here on, do the same.
      ++room_;
      cursor_ = 0;
      stride_ = 1;
      note_progress();
    }
    if (idleness_ >= idleness_for_pause) return progressed_ ? detail::progress::some : detail::progress::none;
    while (unstarted_ > 0 && resident_.size() < room_)
      resident_.emplace_back(std::make_unique<block>(*this))->start(next_block());
    take_turn();
  }
  if (memory_.wrote_to_host()) detail::note_readback(op_);
  return detail::progress::done;
}

void grid::take_turn() {
  const std::size_t resident = random(resident_.size());
  const std::span<warp> warps = resident_[resident]->warps();
  std::size_t index = random(warps.size());
  while (!warps[index].can_run()) index = (index + 1) % warps.size();
  warp& w = warps[index];
  try {
    w.run(static_cast<int>(1 + random(longest_turn)));
  } catch (const fault& f) {
    return fail(f, w.running(), w);
  } catch (const unsupported& cause) {
    return fail({"unsupported", std::string("the simulator cannot go on: ") + cause.what()}, w.running(), w);
  }
  if (!w.can_run()) retire_if_stopped(resident);
}

void grid::retire_if_stopped(std::size_t resident) {
  block& b = *resident_[resident];
  if (std::ranges::any_of(b.warps(), &warp::can_run)) return;
  int exited = 0;
  for (const warp& w : b.warps()) exited += std::popcount(w.existing() & ~w.alive());
  if (const auto stuck = std::ranges::find_if(b.warps(), &warp::waiting); stuck != b.warps().end()) {
    const int lane = first_lane(stuck->waiting());
    const std::string details = "not all its threads reach it; of the block's " + std::to_string(block_threads()) +
                                ", " + std::to_string(exited) + " have exited and the others wait here or elsewhere";
    return fail({"divergent barrier", details, lane}, stuck->waits_at(lane), *stuck);
  }
  if (unstarted_ > 0) return b.start(next_block());
  resident_.erase(resident_.begin() + static_cast<std::ptrdiff_t>(resident));
}

void grid::report(std::string_view kind, const instruction& i, const warp& w, int lane,
                  const std::string& details) const {
  detail::violation(kind, describe(i) + " in thread " + std::to_string(w.index() * warp_size + lane) + " of block " +
                              std::to_string(w.own_block().index()) + ": " + details + "; in " + describe(op_));
}

void grid::race(const warp& w, int lane, const std::string& rival) {
  if (!std::exchange(raced_, true)) report("race", w.running(), w, lane, "it is not ordered against " + rival);
}

void grid::fail(const fault& f, const instruction& i, const warp& w) {
  report(f.kind, i, w, f.lane, f.details);
  detail::the_machine().sticky_errors[op_.where.gpu] = f.error;
  failed_ = true;
}

}  // namespace sim::ptx

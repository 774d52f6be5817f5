#include "warp.hpp"

#include <limits>

#include "addresses.hpp"
#include "grid.hpp"

namespace sim::ptx {
namespace {

/// A warp that sees nothing new in so many polls is taken to wait for another thread.
constexpr unsigned polls_of_a_spin = 8;

}  // namespace

detail::context warp::where() const { return grid_->op().where; }

void warp::start(block& owner, int index) {
  block_ = &owner;
  grid_ = &owner.own_grid();
  index_ = index;
  const int threads = std::min(warp_size, grid_->block_threads() - index * warp_size);
  existing_ = alive_ = static_cast<lane_mask>(low_bits(threads));
  waiting_ = spinning_ = repeated_polls_ = 0;
  copies.clear();
  order.start(thread_id::of(grid_->number(), owner.index(), word{warp_size} * index), owner.order);
  const call_frame& first = grid_->first_frame();
  open_frame(first, alive_);
  view(first);
  park(alive_, first.code->code.data(), &first);
}

void warp::run(int instructions) {
  yields_ = false;
  while (instructions > 0 && !yields_ && gather()) {
    do {
      const instruction& i = *(running_ = upcoming_++);
      lane_mask lanes = active_;
      if (i.guarded) {
        if (i.flow == data_flow::own) require_defined(i.guard, lanes, "its condition");
        lanes &= truth(i.guard);
        if (lanes == 0) continue;
      }
      if (i.flow != data_flow::own) spread_undefined(i, lanes);
      i.run(*this, i, lanes);
    } while (--instructions > 0 && upcoming_->rank < rank_of_others_);
    park(active_, upcoming_, frame_);
  }
  if (!yields_) spinning_ = 0;
}

// The deepest call goes first, since its caller's other lanes wait behind it.
bool warp::gather() {
  lane_mask ready = alive_ & ~waiting_;
  if (ready == 0) return false;
  if ((ready & ~spinning_) == 0) spinning_ = 0;
  ready &= ~spinning_;
  int leader = first_lane(ready);
  active_ = beside(leader, ready);
  rank_of_others_ = std::numeric_limits<std::uint32_t>::max();
  if (active_ != ready) {
    const auto urgency = [this](int lane) { return std::pair(~frames_[lane]->depth, next_[lane]->rank); };
    for_lanes(ready, [&](int lane) { leader = urgency(lane) < urgency(leader) ? lane : leader; });
    active_ = beside(leader, ready);
    for_lanes(ready & ~active_, [&](int lane) {
      if (frames_[lane] == frames_[leader]) rank_of_others_ = std::min(rank_of_others_, next_[lane]->rank);
    });
  }
  upcoming_ = next_[leader];
  view(*frames_[leader]);
  return true;
}

lane_mask warp::beside(int lane, lane_mask among) const {
  lane_mask same = 0;
  for (int other = 0; other < warp_size; ++other)
    same |= static_cast<lane_mask>(next_[other] == next_[lane] && frames_[other] == frames_[lane]) << other;
  return same & among;
}

void warp::view(const call_frame& f) {
  frame_ = &f;
  registers_ = register_stack_.data() + f.register_base;
  register_flags_ = flag_stack_.data() + f.register_base;
  constants_ = f.code->constants.data();
  constant_flags_ = f.code->constant_flags.data();
}

void warp::park(lane_mask lanes, const instruction* next, const call_frame* f) {
  for_lanes(lanes, [&](int lane) {
    next_[lane] = next;
    frames_[lane] = f;
  });
  active_ &= ~lanes;
  rank_of_others_ = 0;
}

void warp::spread_undefined(const instruction& i, lane_mask lanes) {
  const bool merges = i.flow == data_flow::merges;
  lane_mask undefined = merges ? all_lanes : 0;
  lane_mask computed = i.flow == data_flow::computes ? all_lanes : 0;
  for (int k = 0; k < i.inputs; ++k) {
    const lane_flags& source = flags(i.in[k]);
    undefined = merges ? undefined & source.undefined : undefined | source.undefined;
    computed |= source.computed;
  }
  for (int k = 0; k < i.outputs; ++k) mark(i.out[k], undefined, undefined & computed, lanes);
}

void warp::fill(operand o, word value, lane_mask lanes) {
  lane_values& target = result(o);
  for_lanes(lanes, [&](int lane) { target[lane] = value; });
  mark(o, 0, 0, lanes);
}

void warp::require_defined(operand o, lane_mask lanes, const char* use) const {
  if (const lane_mask undefined = flags(o).undefined & lanes)
    throw fault{"uninitialised", std::string(use) + " comes from memory that was never written", first_lane(undefined)};
}

void warp::jump(lane_mask lanes, const instruction* target) {
  if (lanes == active_) {
    upcoming_ = target;
  } else {
    park(lanes, target, frame_);
  }
}

void warp::open_frame(const call_frame& f, lane_mask lanes) {
  const std::size_t registers = f.register_base + f.code->registers;
  if (register_stack_.size() < registers) {
    register_stack_.resize(registers);
    flag_stack_.resize(registers);
  }
  // A register that was never written counts as defined: CUB's scans add such values in, and take them out again.
  for (std::size_t r = f.register_base; r < registers; ++r) {
    flag_stack_[r].undefined &= ~lanes;
    flag_stack_[r].computed &= ~lanes;
  }
  if (f.code->frame_bytes == 0) return;
  for_lanes(lanes, [&](int lane) {
    local_memory& local = locals_[lane];
    local.data.resize(f.local_base);
    local.defined.resize(f.local_base);
    local.data.resize(f.local_base + f.code->frame_bytes, std::byte{detail::poison});
    local.defined.resize(local.data.size(), 0);
  });
}

void warp::copy_slots(lane_mask lanes, std::uint32_t to_base, const std::vector<slot>& to, std::uint32_t from_base,
                      const std::vector<slot>& from) {
  if (!std::ranges::equal(to, from, {}, &slot::bytes, &slot::bytes))
    throw fault{"invalid call", "the function that it calls has other parameters", first_lane(lanes)};
  for (std::size_t k = 0; k < to.size(); ++k) {
    const auto copy = [&](auto& bytes) {
      std::copy_n(bytes.begin() + from_base + from[k].offset, to[k].bytes, bytes.begin() + to_base + to[k].offset);
    };
    for_lanes(lanes, [&](int lane) {
      copy(locals_[lane].data);
      copy(locals_[lane].defined);
    });
  }
}

void warp::call(lane_mask lanes, function& callee) {
  constexpr std::uint32_t deepest = 1000;
  if (frame_->depth == deepest) throw fault{"out of bounds", "the stack has overflowed", first_lane(lanes)};
  const call_frame& inner = grid_->frame_of(*frame_, *running_, callee);
  open_frame(inner, lanes);
  view(*frame_);
  copy_slots(lanes, inner.local_base, callee.parameters, frame_->local_base, running_->arguments);
  park(lanes, inner.code->code.data(), &inner);
}

void warp::return_from_function(lane_mask lanes) {
  const call_frame* outer = frame_->parent;
  if (outer == nullptr) return exit(lanes);
  copy_slots(lanes, outer->local_base, frame_->call->results, frame_->local_base, frame_->called->results);
  park(lanes, frame_->call + 1, outer);
}

void warp::exit(lane_mask lanes) {
  park(lanes, upcoming_, frame_);
  alive_ &= ~lanes;
  progressed();
}

void warp::wait(lane_mask lanes) {
  park(lanes, upcoming_, frame_);
  waiting_ |= lanes;
}

const memory_range& warp::locate(word address, word size, int lane) {
  const memory_range* range = &local_range_;
  const char* name = "its local memory";
  switch (space_of(address)) {
    case state_space::shared:
      return block_->locate(address, size, lane);
    case state_space::parameter:
      range = &grid_->parameters();
      name = "the kernel's parameters";
      break;
    case state_space::local:
      local_range_ = {window_of(state_space::local),
                      std::min<word>(frame_->local_base + frame_->code->frame_bytes, locals_[lane].data.size()),
                      locals_[lane].data.data(), locals_[lane].defined.data()};
      break;
    default:
      return grid_->memory().find(address, size, lane);
  }
  if (range->holds(address, size)) return *range;
  throw fault{"out of bounds", std::string("it reached past ") + name, lane, cudaErrorIllegalAddress};
}

void warp::polled(word signature) {
  if (std::ranges::find(recent_polls_, signature) == recent_polls_.end()) {
    std::shift_right(recent_polls_.begin(), recent_polls_.end(), 1);
    recent_polls_[0] = signature;
    return progressed();
  }
  if (++repeated_polls_ < polls_of_a_spin) return;
  spinning_ |= active_;
  yields_ = true;
  rank_of_others_ = 0;
  grid_->note_spin();
}

void warp::progressed() {
  repeated_polls_ = 0;
  grid_->note_progress();
}

}  // namespace sim::ptx

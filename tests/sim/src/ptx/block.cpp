#include "block.hpp"

#include "addresses.hpp"
#include "grid.hpp"

namespace sim::ptx {

block::block(grid& owner) : grid_(owner), warps_((owner.block_threads() + warp_size - 1) / warp_size) {
  for (warp& w : warps_) orders_.push_back(&w.order);
}

void block::start(word index) {
  index_ = index;
  order = {.op = &grid_.op()};
  shared_.clear();
  barriers_ = {};
  for (std::size_t w = 0; w < warps_.size(); ++w) warps_[w].start(*this, static_cast<int>(w));
}

const memory_range& block::locate(word address, word size, int lane) {
  for (const shared_variable& known : shared_) {
    if (known.range.holds(address, size)) return known.range;
  }
  const variable* v = shared_variable_at(address);
  const word offset = address & low_bits(shared_range_shift);
  if (v == nullptr || offset > detail::max_opted_shared_bytes)
    throw fault{"out of bounds", "it touched shared memory outside every variable", lane, cudaErrorIllegalAddress};
  const word bytes = v->bytes == 0 ? grid_.launched().shared_bytes : v->bytes;
  if (offset + size > bytes) {
    throw fault{"out of bounds",
                "it touched offset " + std::to_string(offset) + " of the " + std::to_string(bytes) + " bytes of " +
                    demangled(v->name),
                lane, cudaErrorIllegalAddress};
  }
  shared_variable& made = shared_.emplace_back();
  const bool zeroed = v == &reserved_shared;
  made.data.resize(bytes, zeroed ? std::byte{0} : std::byte{detail::poison});
  made.defined.resize(bytes, zeroed ? 1 : 0);
  made.range = {address - offset, bytes, made.data.data(), made.defined.data(), &made.accesses};
  return made.range;
}

void block::arrive(warp& w, lane_mask lanes, word id, word threads, barrier_kind kind, bool aligned, lane_mask votes) {
  const word everyone = warps_.size() * warp_size;
  if (id >= barriers_.size() || threads % warp_size != 0 || threads > everyone)
    throw fault{"divergent barrier", "its number or its count of threads is impossible", first_lane(lanes)};
  barrier& b = barriers_[id];
  const bool whole_block = threads == 0;
  if (b.first == nullptr) b.first = &w.running();
  if (aligned && whole_block && b.first != &w.running())
    throw fault{"divergent barrier", "other threads wait at another one, " + describe(*b.first), first_lane(lanes)};

  b.arrived += std::popcount(has_lane(lanes, 0) ? lanes | ~w.existing() : lanes);
  b.voters += std::popcount(lanes);
  b.votes += std::popcount(votes & lanes);
  if (!whole_block) b.told.join(w.order.tell(lanes));
  if (kind != barrier_kind::arrive) {
    b.waiting[w.index()] |= lanes;
    w.wait(lanes);
  }
  if (b.arrived >= (whole_block ? everyone : threads)) release(b, whole_block);
}

void block::release(barrier& b, bool whole_block) {
  if (whole_block) order.meet(orders_);
  for (warp& w : warps_) {
    const lane_mask waiting = b.waiting[w.index()];
    if (!whole_block) w.order.learn(waiting, b.told);
    w.for_places(waiting, [&](const instruction& i, lane_mask lanes) {
      if (i.outputs == 0) return;
      const bool holds = static_cast<barrier_kind>(i.mode) == barrier_kind::all ? b.votes == b.voters : b.votes != 0;
      w.fill(i.out[0], b.votes, lanes);
      w.set_truth(i.out[0], holds ? all_lanes : 0, lanes);
    });
    w.wake(waiting);
  }
  b = {};
}

}  // namespace sim::ptx

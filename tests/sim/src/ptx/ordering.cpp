#include "ordering.hpp"

#include <algorithm>

namespace sim::ptx {
namespace {

std::vector<std::string>& sites() {
  static auto* const all = new std::vector<std::string>;
  return *all;
}

constexpr int narrowest = static_cast<int>(memory_scope::block);

}  // namespace

std::uint32_t add_site(const instruction& i) {
  sites().push_back(describe(i));
  return static_cast<std::uint32_t>(sites().size() - 1);
}

std::string describe(const access& a, word launch) {
  std::string text =
      sites()[a.site] + " in thread " + std::to_string(a.by.thread()) + " of block " + std::to_string(a.by.block());
  if (a.by.launch() == launch) return text;
  return text + " of " + describe(detail::the_machine().launches[a.by.launch()]);
}

bool follows_launch(const detail::operation& op, word launch) {
  const detail::operation_id& past = detail::the_machine().launches[launch];
  return op.follows(past);
}

void block_order::meet(std::span<warp_order* const> warps) {
  knowledge pooled;
  for (std::size_t w = 0; w < warps.size(); ++w) {
    at_barrier[w] = warps[w]->all_met_ = ++warps[w]->clock_;
    if (!warps[w]->lanes_) continue;
    for (const auto& lane : *warps[w]->lanes_) pooled.join(lane.known);
  }
  summary = {};
  if (pooled.empty()) return;
  for (warp_order* w : warps) for_lanes(all_lanes, [&](int lane) { w->state_of(lane).known = pooled; });
}

void warp_order::start(thread_id first, block_order& block) {
  *this = {};
  first_ = first;
  block_ = &block;
}

warp_order::lane_state& warp_order::state_of(int lane) {
  if (!lanes_) lanes_ = std::make_unique<std::array<lane_state, warp_size>>();
  return (*lanes_)[lane];
}

bool warp_order::has_learnt(int lane, const access& past) const {
  const lane_state& state = (*lanes_)[lane];
  if (past.by.warp_id() == first_.warp_id() && past.clock < state.met[past.by.lane()]) return true;
  return past.clock < state.known.clock_of(past.by.warp_id(), past.by.lane());
}

void warp_order::meet(lane_mask lanes, bool whole_warp) {
  ++clock_;
  if (whole_warp) all_met_ = clock_;
  if (whole_warp && !lanes_) return;
  lane_clocks pooled{};
  knowledge acquired;
  for_lanes(lanes, [&](int lane) {
    std::ranges::transform(pooled, state_of(lane).met, pooled.begin(), std::ranges::max);
    pooled[lane] = clock_;
    acquired.join(state_of(lane).known);
  });
  for_lanes(lanes, [&](int lane) { state_of(lane).met = pooled; });
  learn(lanes, acquired);
}

knowledge warp_order::snapshot(int lane) {
  lane_clocks clocks;
  if (block_->summary.empty()) {
    for (word w = 0; w < warp_size && block_->at_barrier[w] != 0; ++w) {
      clocks.fill(block_->at_barrier[w]);
      block_->summary.join({first_.block_id() * warp_size + w, clocks});
    }
  }
  const lane_state& state = state_of(lane);
  std::ranges::transform(state.met, clocks.begin(), [this](std::uint32_t met) { return std::max(met, all_met_); });
  clocks[lane] = ++clock_;
  knowledge all(first_.warp_id(), clocks);
  all.join(block_->summary);
  all.join(state.known);
  return all;
}

knowledge warp_order::tell(lane_mask lanes) {
  knowledge all;
  for_lanes(lanes, [&](int lane) { all.join(snapshot(lane)); });
  return all;
}

void warp_order::learn(lane_mask lanes, const knowledge& told) {
  for_lanes(lanes, [&](int lane) { state_of(lane).known.join(told); });
}

std::pair<memory_scope, word> warp_order::domain(int scope) const {
  const std::array<word, 4> members{0, first_.block_id(), static_cast<word>(block_->op->where.gpu), 0};
  return {static_cast<memory_scope>(scope), members[scope]};
}

void warp_order::fence(lane_mask lanes, memory_scope scope) {
  const int widest = static_cast<int>(scope);
  for_lanes(lanes, [&](int lane) {
    lane_state& state = state_of(lane);
    for (int s = narrowest; s <= widest; ++s) state.known.join(std::exchange(state.observed[s], {}));
    std::fill(state.fenced.begin() + narrowest, state.fenced.begin() + widest + 1, snapshot(lane));
  });
}

void warp_order::observe(int lane, const instruction& i, const released_knowledge& there) {
  for (int s = narrowest; s <= static_cast<int>(i.scope); ++s) {
    const auto found = there.find(domain(s));
    if (found == there.end()) continue;
    (i.acquires ? state_of(lane).known : state_of(lane).observed[s]).join(found->second);
  }
}

void warp_order::publish(int lane, const instruction& i, released_knowledge& there) {
  const knowledge now = i.releases ? snapshot(lane) : knowledge();
  for (int s = narrowest; s <= static_cast<int>(i.scope); ++s) {
    const knowledge& told = i.releases ? now : state_of(lane).fenced[s];
    if (!told.empty()) there[domain(s)].join(told);
  }
}

}  // namespace sim::ptx

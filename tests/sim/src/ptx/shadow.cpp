#include "shadow.hpp"

namespace sim::ptx {
namespace {

constexpr std::size_t first_of_reads = 2;

/// PTX's "morally strong": each of the two is atomic for the other's thread.
bool atomic_for_each_other(const access& a, const access& b) {
  const memory_scope scope = std::min<memory_scope>({a.scope, b.scope});
  if (scope == memory_scope::block) return a.by.block_id() == b.by.block_id();
  if (scope != memory_scope::gpu || a.by.launch() == b.by.launch()) return scope != memory_scope::none;
  const auto& launches = detail::the_machine().launches;
  return launches[a.by.launch()].where.gpu == launches[b.by.launch()].where.gpu;
}

int distance(const access& a, const access& b) {
  const word differs = a.by.bits ^ b.by.bits;
  int level = 0;
  for (const int shift : {0, thread_id::warp_shift, thread_id::block_shift, thread_id::launch_shift})
    level += differs >> shift != 0 ? 1 : 0;
  return level;
}

}  // namespace

void shadow::page::narrow_to(int new_shift) {
  for (std::vector<access>& plane : planes) {
    if (plane.empty()) continue;
    std::vector<access> finer(page_bytes >> new_shift);
    for (std::size_t cell = 0; cell < finer.size(); ++cell) finer[cell] = plane[cell >> (shift - new_shift)];
    plane = std::move(finer);
  }
  shift = new_shift;
}

void shadow::page::keep(std::size_t first_plane, std::size_t cell, const access& now, const warp_order& order) {
  for (const std::size_t p : {first_plane, first_plane + 1}) {
    if (planes[p].empty()) planes[p].resize(page_bytes >> shift);
    // Whatever races with an access that this one follows races with this one too, unless this one is more atomic.
    access& old = planes[p][cell];
    if (old.clock == 0 || (now.scope <= old.scope && order.follows(now.by.lane(), old))) {
      old = now;
      return;
    }
  }
  access& first = planes[first_plane][cell];
  access& second = planes[first_plane + 1][cell];
  (distance(first, now) < distance(second, now) ? first : second) = now;
}

access shadow::note(std::size_t offset, std::size_t bytes, const access& now, const warp_order& order) {
  const bool writes = now.writes;
  const std::size_t index = offset / page_bytes;
  if (index >= pages_.size()) pages_.resize(index + 1);
  if (!pages_[index]) pages_[index] = std::make_unique<page>();
  page& p = *pages_[index];
  if (const int shift = std::countr_zero(bytes); shift < p.shift) p.narrow_to(shift);

  access rival;
  const std::size_t first_cell = offset % page_bytes >> p.shift;
  for (std::size_t cell = first_cell; cell < first_cell + (bytes >> p.shift); ++cell) {
    for (std::size_t plane = 0; plane < (writes ? p.planes.size() : first_of_reads); ++plane) {
      if (p.planes[plane].empty()) continue;
      access& past = p.planes[plane][cell];
      if (past.clock == 0) continue;
      if (!order.follows(now.by.lane(), past) && !atomic_for_each_other(past, now)) rival = past;
      if (writes && now.scope == memory_scope::none) past.clock = 0;
    }
    p.keep(writes ? 0 : first_of_reads, cell, now, order);
  }
  return rival;
}

access shadow::check(std::size_t begin, std::size_t end, bool writes, const detail::operation& op) const {
  for (std::size_t index = begin / page_bytes; index < pages_.size() && index * page_bytes < end; ++index) {
    if (!pages_[index]) continue;
    const page& p = *pages_[index];
    const std::size_t start = index * page_bytes;
    const std::size_t first_cell = (std::max(begin, start) - start) >> p.shift;
    const std::size_t last_cell = (std::min(end - start, page_bytes) - 1) >> p.shift;
    for (std::size_t plane = 0; plane < (writes ? p.planes.size() : first_of_reads); ++plane) {
      for (std::size_t cell = first_cell; cell <= last_cell && cell < p.planes[plane].size(); ++cell) {
        const access& past = p.planes[plane][cell];
        if (past.clock != 0 && !follows_launch(op, past.by.launch())) return past;
      }
    }
  }
  return {};
}

}  // namespace sim::ptx

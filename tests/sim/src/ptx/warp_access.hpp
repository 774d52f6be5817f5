#pragma once

#include <cstring>

#include "addresses.hpp"
#include "grid.hpp"

namespace sim::ptx {

inline void require_aligned(word address, word size, int lane) {
  if ((address & (size - 1)) == 0) return;
  throw fault{"misaligned", hexadecimal(address) + " is no multiple of " + std::to_string(size), lane,
              cudaErrorMisalignedAddress};
}

/// One instruction's accesses, a lane at a time. It applies every rule, and counts the cost.
class warp_access {
 public:
  /// The first input holds the addresses of those lanes.
  warp_access(warp& w, const instruction& i, lane_mask lanes, word size) : warp_access(w, i, size) {
    w.require_defined(i.in[0], lanes, "its address");
    addresses_ = &w.values(i.in[0]);
  }
  warp_access(warp& w, const instruction& i, word size) : warp_(w), grid_(w.own_grid()), i_(i), size_(size) {
    grid_.memory().next_access();
  }

  /// Moves on to that lane's bytes.
  void reach(int lane) { reach(lane, to_generic((*addresses_)[lane] + i_.offset, i_.space)); }

  void reach(int lane, word address) {
    lane_ = lane;
    require_aligned(address, size_, lane);
    if (range_ == nullptr || !range_->holds(address, size_) || space_of(address) == state_space::local) {
      if (i_.space == state_space::global && space_of(address) != state_space::global)
        throw fault{"out of bounds", "its address is not in global memory", lane, cudaErrorIllegalAddress};
      range_ = &warp_.locate(address, size_, lane);
    }
    offset_ = address - range_->base;
  }

  template <class T>
  word read(int element) const {
    T value;
    std::memcpy(&value, range_->data + offset_ + element * sizeof(T), sizeof(T));
    return value;
  }

  /// A value of which any byte is defined counts as defined: the rest may be a struct's padding.
  template <class T>
  byte_mark mark_of(int element) const {
    if (range_->defined == nullptr) return defined_byte;
    T marks;
    std::memcpy(&marks, range_->defined + offset_ + element * sizeof(T), sizeof(T));
    return (marks & 0x0101'0101'0101'0101) != 0 ? defined_byte : marks != 0 ? computed_byte : undefined_byte;
  }

  template <class T>
  void write(int element, word bits, byte_mark mark) {
    const auto value = static_cast<T>(bits);
    changed_ |= range_->accesses != nullptr && read<T>(element) != value;
    std::memcpy(range_->data + offset_ + element * sizeof(T), &value, sizeof(T));
    if (range_->defined != nullptr) std::memset(range_->defined + offset_ + element * sizeof(T), mark, sizeof(T));
  }

  /// An atomic both reads and writes.
  void note(bool reads, bool writes) {
    if (writes && range_->read_only)
      throw fault{"out of bounds", "the memory is constant", lane_, cudaErrorIllegalAddress};
    if (range_->accesses == nullptr) return;
    if (reads && i_.scope != memory_scope::none) acquire();
    const access rival = range_->accesses->note(offset_, size_, warp_.order.access_by(lane_, i_, writes), warp_.order);
    if (rival.clock != 0 && !is_intended(rival))
      grid_.race(warp_, lane_, describe(rival, grid_.number()) + ", at " + place());
    if (writes) release(reads);
    visit* v = range_->global;
    if (v == nullptr) return;
    for (const detail::past_access& past : v->rivals) {
      if (past.conflicts_with(offset_, offset_ + size_, writes))
        grid_.race(warp_, lane_, describe(past.by) + ", at " + place());
    }
    grid_.memory().count(*v, offset_, reads, writes);
  }

  bool is_global() const { return range_->global != nullptr; }

  /// Tells the scheduler whether the warp is getting anywhere.
  void finish() const {
    if (changed_) grid_.note_change();
    if (signature_ != 0) warp_.polled(signature_);
  }

 private:
  /// Two races in NVIDIA's own libraries are right on a GPU. Cooperative groups keep the reserved shared memory to
  /// themselves. CUB's selection overwrites what earlier blocks have read, and they signal only once they have it.
  bool is_intended(const access& rival) const {
    if (!is_global()) return shared_variable_at(range_->base) == &reserved_shared;
    return !rival.writes && rival.by.launch() == grid_.number() && rival.by.block() < warp_.own_block().index() &&
           grid_.launched().kernel->name.find("6select23DeviceSelectSweepKernel") != std::string_view::npos;
  }

  void acquire() {
    word seen = 0;
    std::memcpy(&seen, range_->data + offset_, std::min(size_, sizeof seen));
    signature_ = ((signature_ + range_->base + offset_) * 0x9E3779B97F4A7C15 + seen) * 2 + 1;
    const auto& released = range_->accesses->released;
    if (released.empty()) return;
    if (const auto there = released.find(offset_); there != released.end())
      warp_.order.observe(lane_, i_, there->second);
  }

  // An atomic carries on what earlier releases left. A store replaces it.
  void release(bool atomic) {
    auto& released = range_->accesses->released;
    if (!atomic && !released.empty()) released.erase(offset_);
    if (i_.scope != memory_scope::none && warp_.order.has_something_to_release(i_))
      warp_.order.publish(lane_, i_, released[offset_]);
  }

  std::string place() const {
    return "offset " + std::to_string(offset_) + " of " +
           (is_global() ? describe(*range_->global->memory) : demangled(shared_variable_at(range_->base)->name));
  }

  warp& warp_;
  grid& grid_;
  const instruction& i_;
  const lane_values* addresses_ = nullptr;
  word size_;
  const memory_range* range_ = nullptr;
  word offset_ = 0;
  int lane_ = 0;
  word signature_ = 0;
  bool changed_ = false;
};

}  // namespace sim::ptx

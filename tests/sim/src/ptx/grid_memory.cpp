#include "grid_memory.hpp"

#include <sstream>

namespace sim::ptx {

std::string hexadecimal(word address) { return (std::ostringstream() << "0x" << std::hex << address).str(); }

void grid_memory::check_usable(const detail::allocation& memory, int lane) const {
  if (memory.freed) throw fault{"use after free", "it touched " + describe(memory), lane, cudaErrorIllegalAddress};
  if (!memory.accessible_from(op_.where))
    throw fault{"wrong device", "it touched " + describe(memory), lane, cudaErrorIllegalAddress};
}

void grid_memory::find_rivals(visit& v) const {
  v.rivals.clear();
  std::ranges::copy_if(v.memory->history, std::back_inserter(v.rivals),
                       [this](const detail::past_access& past) { return !past.by_kernel && !op_.follows(past.by); });
}

const memory_range& grid_memory::find(word address, word size, int lane) {
  if (const auto known = visits_.lower_bound(address); known != visits_.end()) {
    const visit& v = known->second;
    if (v.range.holds(address, size) && !v.memory->freed) return v.range;
  }
  const auto* pointer = reinterpret_cast<const void*>(address);  // NOLINT(performance-no-int-to-ptr)
  const auto memory = detail::owner_of(pointer);
  if (!memory && detail::is_pageable(pointer)) {
    throw fault{"host address", hexadecimal(address) + " is pageable host memory, which a kernel cannot touch", lane,
                cudaErrorIllegalAddress};
  }
  if (!memory)
    throw fault{"out of bounds", hexadecimal(address) + " is in no allocation", lane, cudaErrorIllegalAddress};
  check_usable(*memory, lane);

  const memory_range range{.base = reinterpret_cast<word>(memory->address),
                           .bytes = memory->bytes,
                           .data = detail::open_view(*memory),
                           .defined = memory->defined.empty() ? nullptr : memory->defined.data(),
                           .accesses = &memory->accesses,
                           .read_only = memory->read_only};
  if (!range.holds(address, size)) {
    const auto offset = static_cast<std::int64_t>(address - range.base);
    throw fault{"out of bounds", "it touched offset " + std::to_string(offset) + " of " + describe(*memory), lane,
                cudaErrorIllegalAddress};
  }
  visit& v = visits_[range.base] = {range, memory};
  v.range.global = &v;
  find_rivals(v);
  detail::note_kernel(op_, *memory);
  return v.range;
}

void grid_memory::resume() {
  for (auto& [address, v] : visits_) find_rivals(v);
}

void grid_memory::count(visit& v, word offset, bool reads, bool writes) {
  wrote_to_host_ |= writes && v.memory->host_can_touch();
  if (v.memory->kind == detail::memory_kind::pinned) return;
  if (reads && writes) {
    std::vector<std::uint32_t>& atomics = v.memory->atomics;
    atomics.resize(v.range.bytes / 4 + 1);
    counted_.same_address_atomics = std::max<std::int64_t>(counted_.same_address_atomics, ++atomics[offset / 4]);
  }
  const word sector = (v.range.base + offset) / sector_bytes;
  if (std::find(warp_sectors_.rbegin(), warp_sectors_.rend(), sector) != warp_sectors_.rend()) return;
  warp_sectors_.push_back(sector);
  ++counted_.sectors;
  const auto count_once = [&](std::vector<bool>& seen) {
    if (seen.empty()) seen.resize(v.range.bytes / sector_bytes + 1);
    if (!seen[offset / sector_bytes]) counted_.bytes += sector_bytes;
    seen[offset / sector_bytes] = true;
  };
  if (reads) count_once(v.sectors_read);
  if (writes) count_once(v.sectors_written);
}

}  // namespace sim::ptx

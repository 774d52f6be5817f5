#pragma once

// What a table that evicts, expires or admits keys counts on one device, and its text in a manifest.

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/manifest.hpp>
#include <meshax/embedding/table/clocks.hpp>

namespace meshax::detail {

/// For saved times and counts. It leaves a table's clocks room to run.
inline constexpr std::uint64_t most_ticks = (std::uint64_t{1} << 62) - 1;

struct table_clocks : use_clocks, admission_clock {
  std::uint64_t cells = 0;
  std::uint64_t first_cell = 0;  // in the saved array
};

struct clock_field {
  using pointer = std::uint64_t table_clocks::*;  // Without a name for it, g++ warns of what nvcc makes of it.

  const char* name;
  pointer member;
  std::uint64_t most = most_ticks;
};

inline constexpr std::array clock_fields{
    clock_field{"clock.calls", &table_clocks::now},
    clock_field{"clock.steps", &table_clocks::step},
    clock_field{"clock.era", &table_clocks::era},
    clock_field{"clock.evicted_in_era", &table_clocks::evicted_in_era},
    clock_field{"clock.eviction_hand", &table_clocks::eviction_hand},
    clock_field{"clock.expiry_hand", &table_clocks::expiry_hand},
    clock_field{"clock.peak", &table_clocks::peak, (std::uint64_t{1} << 31) - 1},
    clock_field{"clock.brought", &table_clocks::brought, most_ticks / 2},
    clock_field{"admission.arrivals", &table_clocks::arrivals},
    clock_field{"admission.looked_up", &table_clocks::looked_up, admission_clock::most_in_flight},
    clock_field{"admission.cells", &table_clocks::cells, std::uint64_t{bucket_cells} << 31},
    clock_field{"admission.first_cell", &table_clocks::first_cell}};

/// `ring` has the clocks of each position.
MESHAX_INLINE void write_clocks(std::span<const table_clocks> ring, text_map& settings);

/// Empty if the table was saved without. Throws if a table could not go on from them.
MESHAX_INLINE std::vector<table_clocks> parse_clocks(const text_map& settings, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_clocks.ipp>
#endif

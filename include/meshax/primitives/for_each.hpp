#pragma once

// Loops over items and rows. A step is written once, and runs as a loop on a CPU and as a kernel on a GPU.
// They return `auto` for the reason in core/host_call.hpp.

#include <bit>
#include <cstdint>
#include <type_traits>

#include <meshax/core/group.hpp>
#include <meshax/primitives/id_index.hpp>
#include <meshax/primitives/prefetch.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::detail {

/// Memory that an item is about to use.
struct upcoming {
  const void* first;
  index_t bytes;
};

template <class Step>
struct for_each_item_kernel {
  index_t count;
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t i = thread.rank(); i < count; i += thread.size()) step(i);
  }
};

template <class Step>
struct for_each_row_kernel {
  index_t count;
  const id_index* counted;
  int lane_bits;
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    const index_t lanes = index_t{1} << lane_bits;
    const index_t rows = counted == nullptr ? count : *counted;
    for (index_t i = thread.rank() >> lane_bits; i < rows; i += thread.size() >> lane_bits)
      step(i, thread.rank() & (lanes - 1), lanes);
  }
};

/// Up to a warp shares a row of `parts` parts.
inline int lane_bits_for(index_t parts) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(lesser(parts, warp_threads) - 1)));
}

/// The step is a copy, so that the compiler knows that stores leave it alone.
template <class Step, class... Lanes>
auto loop_on_host(index_t count, const Step step, Lanes... /*lanes*/) {
  if constexpr (requires { step.needs(count); }) {
    if (count == 0) return;
    // Far enough to keep about 64 cache lines on their way.
    const index_t ahead = step.needs(0).bytes <= 64 ? 64 : 16;
    for (index_t i = -ahead; i < count; ++i) {
      if (i + ahead < count) {
        const upcoming next = step.needs(i + ahead);
        prefetch_bytes(next.first, next.bytes);
      }
      if (i >= 0) step(i, Lanes::value...);
    }
  } else {
    for (index_t i = 0; i < count; ++i) step(i, Lanes::value...);
  }
}

/// `step(i)` for each i below `count`. A CPU prefetches `step.needs(i)`, if there is such a member.
template <class Platform, class Step>
auto for_each_item([[maybe_unused]] device_backend& backend, index_t count, const Step& step) {
  if constexpr (Platform::on_host) {
    loop_on_host(count, step);
  } else if (count > 0) {
    auto& gpu = Platform::kernels::of(backend);
    gpu.launch(gpu.grid_for(count), for_each_item_kernel<Step>{count, step});
  }
}

/// `step(i, lane, lanes)`, where the lanes share row i's `parts` parts. If only the device knows the number of rows,
/// `counted` points to it and `count` is a bound.
template <class Platform, class Step>
auto for_each_row([[maybe_unused]] device_backend& backend, index_t count, [[maybe_unused]] index_t parts,
                  const Step& step, const id_index* counted = nullptr) {
  if constexpr (Platform::on_host) {
    loop_on_host(counted == nullptr ? count : *counted, step, std::integral_constant<index_t, 0>{},
                 std::integral_constant<index_t, 1>{});
  } else if (count > 0) {
    auto& gpu = Platform::kernels::of(backend);
    const int lane_bits = lane_bits_for(parts);
    gpu.launch(gpu.grid_for(count << lane_bits), for_each_row_kernel<Step>{count, counted, lane_bits, step});
  }
}

}  // namespace meshax::detail

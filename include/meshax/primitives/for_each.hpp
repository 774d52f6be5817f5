#pragma once

// Loops over items and rows. A step is written once, and runs as a loop on a CPU and as a kernel on a GPU.
// They return `auto` for the reason in core/host_call.hpp.

#include <type_traits>

#include <meshax/primitives/grid_stride.hpp>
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
struct counted_step {
  index_t items;
  Step step;

  MESHAX_HOST_DEVICE index_t count() const { return items; }
  MESHAX_DEVICE void operator()(index_t i) const { step(i); }
};

struct solo_team {
  static constexpr solo_group value{};
};

/// The step is a copy, so that the compiler knows that stores leave it alone.
template <class Step, class... Lanes>
auto loop_on_host(index_t count, const Step step, Lanes... /*lanes*/) {
  if constexpr (requires { step.needs(count); }) {
    if (count == 0) return;
    // Far enough to keep about 64 cache lines on their way.
    const index_t bytes = step.needs(0).bytes;
    const index_t ahead = bytes <= 64 ? 64 : bytes <= 128 ? 32 : 16;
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
  } else {
    auto& gpu = Platform::kernels::of(backend);
    launch_items(gpu, gpu.most_blocks(), counted_step<Step>{count, step});
  }
}

/// `step(i, lane, lanes)`, where the lanes share row i's `parts` parts. If only the device knows the number of rows,
/// `counted` points to it and `count` is a bound. A step with `takes_team` is called as `step(i, group)`.
template <class Platform, class Step>
auto for_each_row([[maybe_unused]] device_backend& backend, index_t count, [[maybe_unused]] index_t parts,
                  const Step& step, const id_index* counted = nullptr) {
  if constexpr (Platform::on_host && team_step<Step>) {
    loop_on_host(counted == nullptr ? count : *counted, step, solo_team{});
  } else if constexpr (Platform::on_host) {
    loop_on_host(counted == nullptr ? count : *counted, step, std::integral_constant<index_t, 0>{},
                 std::integral_constant<index_t, 1>{});
  } else {
    auto& gpu = Platform::kernels::of(backend);
    launch_rows(gpu, gpu.most_blocks(), count, parts, step, counted);
  }
}

}  // namespace meshax::detail

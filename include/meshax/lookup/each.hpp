#pragma once

// Runs the library's own steps, which are written once: as a loop on a CPU, and as a kernel on a GPU.

#include <bit>
#include <cstring>

#include <meshax/core/group.hpp>
#include <meshax/core/word.hpp>
#include <meshax/lookup/routing.hpp>

namespace meshax::detail {

/// Relaxed atomics between the items of one step. A CPU device is one thread, and needs none.
template <class Platform>
struct step_atomics {
  MESHAX_HOST_DEVICE static id_index load(id_index& value) {
    if constexpr (Platform::on_host) {
      return value;
    } else {
      return Platform::kernels::load(value);
    }
  }

  /// Returns what `value` held, which is `expected` if it now holds `desired`.
  MESHAX_HOST_DEVICE static id_index compare_exchange(id_index& value, id_index expected, id_index desired) {
    if constexpr (Platform::on_host) {
      const id_index held = value;
      if (held == expected) value = desired;
      return held;
    } else {
      return Platform::kernels::compare_exchange(value, expected, desired);
    }
  }

  /// Returns the count before.
  MESHAX_HOST_DEVICE static id_index increment(id_index& value) {
    if constexpr (Platform::on_host) {
      return value++;
    } else {
      return Platform::kernels::add(value, id_index{1});
    }
  }

  template <class T>
  MESHAX_HOST_DEVICE static void add(T& value, T amount) {
    if constexpr (Platform::on_host) {
      value += amount;
    } else {
      Platform::kernels::add(value, amount);
    }
  }

  MESHAX_HOST_DEVICE static void raise(id_index& value, id_index least) {
    for (id_index held = load(value); held < least;) held = compare_exchange(value, held, least);
  }
};

/// The cell of `claims`, a table of 2^bits cells that start as no_id, for the key at position `i`. It holds `i` unless
/// another position with that key came first.
template <class Platform, class Key>
MESHAX_HOST_DEVICE id_index& claim_key(id_index* claims, int bits, const Key* keys, id_index i) {
  const auto mask = static_cast<id_index>((std::uint64_t{1} << bits) - 1);
  for (id_index cell = table_slot(keys[i], bits);; cell = (cell + 1) & mask) {
    id_index holder = step_atomics<Platform>::load(claims[cell]);
    if (holder == no_id) holder = step_atomics<Platform>::compare_exchange(claims[cell], no_id, i);
    if (holder == no_id || keys[holder] == keys[i]) return claims[cell];
  }
}

/// N adjacent elements, which a GPU moves in one access and a CPU computes on in one instruction.
template <class T, int N>
struct alignas(sizeof(T) * N) columns {
  T at[N];

  MESHAX_HOST_DEVICE static columns load(const T* from) {
#ifdef __CUDA_ARCH__
    return *reinterpret_cast<const columns*>(from);
#else
    columns result;
    std::memcpy(static_cast<void*>(&result), from, sizeof(result));
    return result;
#endif
  }

  MESHAX_HOST_DEVICE void store(T* to) const {
#ifdef __CUDA_ARCH__
    *reinterpret_cast<columns*>(to) = *this;
#else
    std::memcpy(static_cast<void*>(to), this, sizeof(*this));
#endif
  }
};

/// Calls `f` with the constant 4 if rows of that width at that address allow `columns<T, 4>`, and otherwise with 1.
template <class T, class F>
void with_columns(const T* rows, index_t width, const F& f) {
  if (width % 4 == 0 && address_of(rows) % (4 * sizeof(T)) == 0) return f(std::integral_constant<int, 4>{});
  f(std::integral_constant<int, 1>{});
}

/// Always inlined, since GCC may drop a call to a function that only prefetches.
[[gnu::always_inline]] inline void prefetch_bytes(const void* first, index_t bytes) {
  constexpr index_t line = 64;
  constexpr index_t most = 16 * line;  // the hardware takes over from there
  const auto* start = static_cast<const char*>(first);
  bytes = lesser(bytes, most);
  for (index_t offset = 0; offset < bytes; offset += line) __builtin_prefetch(start + offset);
  if (bytes <= line || address_of(start) % line != 0) __builtin_prefetch(start + bytes - 1);
}

/// Memory that an item is about to use.
struct upcoming {
  const void* first;
  index_t bytes;
};

template <class Step>
struct each_item_kernel {
  index_t count;
  Step step;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (index_t i = thread.rank(); i < count; i += thread.size()) step(i);
  }
};

template <class Step>
struct each_row_kernel {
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
void loop_on_host(index_t count, const Step step, Lanes... /*lanes*/) {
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
void for_each_item([[maybe_unused]] device_backend& backend, index_t count, const Step& step) {
  if constexpr (Platform::on_host) {
    loop_on_host(count, step);
  } else if (count > 0) {
    auto& gpu = Platform::kernels::of(backend);
    gpu.launch(gpu.grid_for(count), each_item_kernel<Step>{count, step});
  }
}

/// `step(i, lane, lanes)`, where the lanes share row i's `parts` parts. If only the device knows the number of rows,
/// `counted` points to it and `count` is a bound.
template <class Platform, class Step>
void for_each_row([[maybe_unused]] device_backend& backend, index_t count, [[maybe_unused]] index_t parts,
                  const Step& step, const id_index* counted = nullptr) {
  if constexpr (Platform::on_host) {
    loop_on_host(counted == nullptr ? count : *counted, step, std::integral_constant<index_t, 0>{},
                 std::integral_constant<index_t, 1>{});
  } else if (count > 0) {
    auto& gpu = Platform::kernels::of(backend);
    const int lane_bits = lane_bits_for(parts);
    gpu.launch(gpu.grid_for(count << lane_bits), each_row_kernel<Step>{count, counted, lane_bits, step});
  }
}

/// A value that earlier steps left on the device. Blocks.
template <class Platform, class T>
T read_back([[maybe_unused]] device_context& device, const T* value) {
  if constexpr (Platform::on_host) {
    return *value;
  } else {
    T result{};
    device.download(as_bytes(&result), as_bytes(value), sizeof(T));
    return result;
  }
}

}  // namespace meshax::detail

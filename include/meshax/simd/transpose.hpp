#pragma once

// Moves between memory, where each element's numbers lie together, and packs, which hold one number of many elements.

#include <type_traits>
#include <utility>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/word.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax::detail {
inline namespace MESHAX_SIMD_NAMESPACE {

template <int Lanes, class T>
MESHAX_HOST_DEVICE pack<T, Lanes> load_lanes(const T* from, index_t step) {
  if (step == 1) return pack<T, Lanes>::load(from);
  T values[Lanes];
  for (int l = 0; l < Lanes; ++l) values[l] = from[l * step];
  return pack<T, Lanes>::load(values);
}

template <class T, int Lanes>
MESHAX_HOST_DEVICE void store_lanes(const pack<T, Lanes>& value, T* to, index_t step) {
  if (step == 1) return value.store(to);
  T values[Lanes];
  value.store(values);
  for (int l = 0; l < Lanes; ++l) to[l * step] = values[l];
}

/// Lanes of `a` and, from the width on, of `b`.
template <int... L, class Vector>
Vector pick_from(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, L...);
#else
  using indices = typename native_vector<signed_of_size<sizeof(Vector) / sizeof...(L)>, sizeof...(L)>::type;
  return __builtin_shuffle(a, b, indices{L...});
#endif
}

/// In each group of `Group` lanes: one half of the group from `a` and `b` in turn.
template <int Group, int Half, class Vector, int... L>
Vector interleave(Vector a, Vector b, std::integer_sequence<int, L...> /*lanes*/) {
  return pick_from<(L / Group * Group + Half * Group / 2 + L % Group / 2 + L % 2 * int{sizeof...(L)})...>(a, b);
}

/// The even or the odd groups of `a`, and then of `b`.
template <int Group, int Odd, class Vector, int... L>
Vector alternate_groups(Vector a, Vector b, std::integer_sequence<int, L...> /*lanes*/) {
  return pick_from<((L / Group * 2 + Odd) * Group + L % Group)...>(a, b);
}

/// Transposes a square of registers in log2(Width) rounds: first within each square of 16 bytes a side, where shuffles
/// are cheapest, and then those squares.
template <int Width, int Done = 1, class Vector, int... R>
void transpose(Vector (&rows)[Width], std::integer_sequence<int, R...> each) {
  constexpr int group = sizeof(Vector) < 16 ? Width : int{16 / (sizeof(Vector) / Width)};
  constexpr int middle = Width / 2;
  if constexpr (Done < group) {
    const Vector mixed[] = {interleave<group, R % 2>(rows[R / group * group + R % group / 2],
                                                     rows[R / group * group + R % group / 2 + group / 2], each)...};
    ((rows[R] = mixed[R]), ...);
  } else if constexpr (Done < Width) {
    const Vector mixed[] = {alternate_groups<group, R / middle>(rows[R % middle / group * 2 * group + R % group],
                                                                rows[(R % middle / group * 2 + 1) * group + R % group],
                                                                each)...};
    ((rows[R] = mixed[R]), ...);
  }
  if constexpr (2 * Done < Width) transpose<Width, 2 * Done>(rows, each);
}

template <class Pack, class T, int... R>
void load_square(Pack* to, int part, const T* from, index_t step, std::integer_sequence<int, R...> each) {
  typename Pack::part_type rows[] = {pack<T, Pack::width>::load(from + R * step).part[0]...};
#if defined(__AVX512F__) && !defined(__clang__)
  // g++ would load each row once for each shuffle, and unaligned loads of this width always touch two cache lines.
  const auto hold = [](typename Pack::part_type& row) { asm("" : "+v"(row)); };
  (hold(rows[R]), ...);
#endif
  transpose<Pack::width>(rows, each);
  ((to[R].part[part] = rows[R]), ...);
}

template <class Pack, class T, int... R>
void store_square(const Pack* from, int part, T* to, index_t step, std::integer_sequence<int, R...> each) {
  typename Pack::part_type rows[] = {from[R].part[part]...};
  transpose<Pack::width>(rows, each);
  const auto store_row = [](typename Pack::part_type row, T* at) { __builtin_memcpy(at, &row, sizeof(row)); };
  (store_row(rows[R], to + R * step), ...);
}

/// The address may lie past the array, so it is no pointer.
inline void prefetch(std::uintptr_t address, std::size_t bytes) {
  for (std::size_t i = 0; i < bytes; i += cache_line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(address + i));  // NOLINT(performance-no-int-to-ptr)
  }
}

/// Fills `count` packs from dense slices that lie `step` apart. With `Store`, the reverse.
template <bool Store, class Pack, class T>
void transpose_slices(Pack* packs, T* slices, index_t count, index_t step) {
  constexpr int width = Pack::width;
  index_t k = 0;
  if constexpr (sizeof(T) >= 4 && width > 1) {
    [[maybe_unused]] const index_t ahead = greater(Pack::lanes * step, 6144 / sizeof(T));
    for (; k + width <= count; k += width) {
      for (int p = 0; p < Pack::parts; ++p) {
        T* corner = slices + index_t{p} * width * step + k;
        if constexpr (Store) {
          store_square(packs + k, p, corner, step, std::make_integer_sequence<int, width>{});
        } else {
          // The hardware's prefetcher does not follow reads that jump from slice to slice.
          prefetch(address_of(slices) + (ahead + Pack::lanes * k + index_t{p} * width * width) * sizeof(T),
                   index_t{width} * width * sizeof(T));
          load_square(packs + k, p, corner, step, std::make_integer_sequence<int, width>{});
        }
      }
    }
  }
  for (; k < count; ++k) {
    if constexpr (Store) {
      store_lanes(packs[k], slices + k, step);
    } else {
      packs[k] = load_lanes<Pack::lanes>(slices + k, step);
    }
  }
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail

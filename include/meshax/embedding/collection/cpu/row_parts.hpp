#pragma once

// Keeps a row of any width in a CPU's registers.

#include <type_traits>

#include <meshax/core/arithmetic.hpp>
#include <meshax/primitives/prefetch.hpp>
#include <meshax/simd/pack.hpp>

namespace meshax::detail {
inline namespace MESHAX_SIMD_NAMESPACE {

/// Some adjacent columns as `Count` vectors. The last ends with the last column, so it may overlap the one before. Both
/// then hold the same values there, and no access needs a mask or goes past the row. They are not packs, whose members
/// nvcc would also compile for the GPU.
template <int Lanes, int Count>
struct row_parts {
  using part_type = typename native_vector<float, Lanes>::type;

  part_type part[Count];

  static constexpr index_t start_of(int p, index_t span) {
    return Count > 1 && p == Count - 1 ? span - Lanes : index_t{p} * Lanes;
  }

  template <class T>
  [[gnu::always_inline]] static row_parts load(const T* from, index_t span) {
    row_parts row;
    each([&](int p) __attribute__((always_inline)) {
      part_type value;
      if constexpr (std::is_same_v<T, float>) {
        __builtin_memcpy(&value, from + start_of(p, span), sizeof(value));
      } else {
        float wide[Lanes];
        for (int l = 0; l < Lanes; ++l) wide[l] = static_cast<float>(from[start_of(p, span) + l]);
        __builtin_memcpy(&value, &wide[0], sizeof(value));
      }
      row.part[p] = value;
    });
    return row;
  }

  [[gnu::always_inline]] void store(float* to, index_t span) const {
    each([&](int p) __attribute__((always_inline)) {
      const part_type value = part[p];
      __builtin_memcpy(to + start_of(p, span), &value, sizeof(value));
    });
  }

  [[gnu::always_inline]] void add(const row_parts& other) {
    each([&](int p) __attribute__((always_inline)) { part[p] += other.part[p]; });
  }

  [[gnu::always_inline]] row_parts times(float factor) const {
    row_parts row;
    each([&](int p) __attribute__((always_inline)) { row.part[p] = part[p] * factor; });
    return row;
  }

  template <class T>
  [[gnu::always_inline]] static void prefetch(const T* row, index_t span) {
    if constexpr (Count == 1) span = Lanes;
    constexpr index_t bytes = index_t{Count} * Lanes * index_t{sizeof(T)};
    for (index_t at = 0; at < bytes - 32; at += 64) __builtin_prefetch(reinterpret_cast<const char*>(row) + at);
    __builtin_prefetch(row + span - 1);
  }

 private:
  /// Unrolled at any level of optimisation, or the vectors would be kept in memory.
  template <int P = 0, class F>
  [[gnu::always_inline]] static void each(const F& f) {
    f(P);
    if constexpr (P + 1 < Count) each<P + 1>(f);
  }
};

/// Rows of a matrix that a loop fetches one at a time. All at once they would stall it.
template <class Row>
struct upcoming_rows {
  const float* first;
  index_t stride;
  index_t count;
  index_t span;
  index_t fetched = 0;

  [[gnu::always_inline]] void fetch_one() {
    if (fetched < count) Row::prefetch(first + fetched++ * stride, span);
  }
};

template <int Lanes, int Most, class F>
void with_parts(index_t first, index_t span, const F& f) {
  if constexpr (Most > 1) {
    if (span <= index_t{Most - 1} * Lanes) return with_parts<Lanes, Most - 1>(first, span, f);
  }
  f(std::type_identity<row_parts<Lanes, Most>>{}, first, span);
}

/// Calls `f(type, first, span)` for ranges of columns that make up a row, with the row_parts that holds each.
template <class F>
void for_each_part(index_t width, const F& f) {
  constexpr int lanes = MESHAX_SIMD_BYTES / sizeof(float);
  constexpr int most = 8;
  if (width < 4) return with_parts<1, 3>(0, width, f);
  if constexpr (lanes > 4) {
    if (width < 8) return with_parts<4, 2>(0, width, f);
  }
  if constexpr (lanes > 8) {
    if (width < 16) return with_parts<8, 2>(0, width, f);
  }
  for (index_t first = 0, span = 0; first < width; first += span) {
    span = lesser(width - first, index_t{most} * lanes);
    if (const index_t rest = width - first - span; rest > 0 && rest < lanes) span -= lanes;
    with_parts<lanes, most>(first, span, f);
  }
}

}  // namespace MESHAX_SIMD_NAMESPACE
}  // namespace meshax::detail

#pragma once

#include <cstring>
#include <type_traits>

#include <meshax/core/config.hpp>
#include <meshax/core/word.hpp>

namespace meshax::detail {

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
/// For rows that lie apart, give `width | stride`.
template <class T, class F>
void with_columns(const T* rows, index_t width, const F& f) {
  if (width % 4 == 0 && address_of(rows) % (4 * sizeof(T)) == 0) return f(std::integral_constant<int, 4>{});
  f(std::integral_constant<int, 1>{});
}

}  // namespace meshax::detail

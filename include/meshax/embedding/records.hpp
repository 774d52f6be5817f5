#pragma once

// What a table's records hold, and how a new one starts.

#include <meshax/embedding/optimizers.hpp>
#include <meshax/embedding/table/table_arrays.hpp>

namespace meshax::detail {

struct record_layout {
  index_t width;
  index_t state_width;
  index_t state_offset;
  index_t bytes;

  /// A width that is a multiple of four keeps every four columns aligned.
  static MESHAX_INLINE record_layout of(index_t width, std::size_t element_bytes, index_t state_width);

  MESHAX_HOST_DEVICE float* state_in(std::byte* record) const {
    return reinterpret_cast<float*>(record + state_offset);
  }
};

/// One rounded multiplication is the only inexact operation, so CPUs and GPUs make the same bits.
template <class T>
struct record_initialiser {
  record_layout layout;
  std::uint64_t seed;
  float range;
  float state;

  MESHAX_HOST_DEVICE void operator()(std::uint64_t key, std::byte* record, index_t lane, index_t lanes) const {
    constexpr std::uint64_t stride = 0x9e3779b97f4a7c15ULL;
    constexpr std::int32_t levels = 1 << 24;
    const std::uint64_t start = mix(mix(key) + mix(seed + stride));
    T* row = reinterpret_cast<T*>(record);
    for (index_t j = lane; j < layout.width; j += lanes) {
      const auto level = static_cast<std::int32_t>(mix(start + static_cast<std::uint64_t>(j) * stride) >> 40);
      row[j] = static_cast<T>(static_cast<float>(2 * level + 1 - levels) / static_cast<float>(levels) * range);
    }
    for (index_t j = lane; j < layout.state_width; j += lanes) layout.state_in(record)[j] = state;
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/impl/records.ipp>
#endif

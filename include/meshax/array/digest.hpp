#pragma once

// A hash of a block's bytes, taken on its device. It is a sum, so threads may take the words in any order.

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <meshax/array/block.hpp>
#include <meshax/core/arithmetic.hpp>
#include <meshax/core/element_types.hpp>
#include <meshax/core/word.hpp>
#include <meshax/primitives/atomics.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

template <class Platform>
struct digest_step {
  const unsigned char* data;
  index_t bytes;
  index_t aligned_words;
  index_t lanes;
  std::uint64_t salt;
  std::uint64_t* sum;

  MESHAX_HOST_DEVICE std::uint64_t term(index_t w, std::uint64_t word) const {
    return mix(word ^ (salt + static_cast<std::uint64_t>(w) * 0x9e3779b97f4a7c15ULL));
  }

  MESHAX_HOST_DEVICE void operator()(index_t lane) const {
    std::uint64_t total = 0;
    index_t w = lane;
    for (; w < aligned_words; w += lanes) {
      std::uint64_t word = 0;
#ifdef __CUDA_ARCH__
      word = reinterpret_cast<const std::uint64_t*>(data)[w];
#else
      std::memcpy(&word, data + 8 * w, sizeof(word));
#endif
      total += term(w, word);
    }
    for (; 8 * w < bytes; w += lanes) {
      std::uint64_t word = 0;
      for (index_t b = lesser(bytes, 8 * w + 8); b-- > 8 * w;) word = word << 8 | data[b];
      total += term(w, word);
    }
    step_atomics<Platform>::add(*sum, total);
  }
};

/// Adds the hash to `*sum`, which is in the device's memory. Does not block.
template <class Platform>
void add_digest(const block_state& values, std::uint64_t salt, std::uint64_t* sum) {
  const auto bytes = static_cast<index_t>(values.bytes());
  const bool aligned = Platform::on_host || address_of(values.data) % 8 == 0;
  const index_t lanes = Platform::on_host ? 1 : lesser(ceil_div(bytes, index_t{128}), index_t{1} << 16);
  for_each_item<Platform>(*values.backend, lanes,
                          digest_step<Platform>{reinterpret_cast<const unsigned char*>(values.data), bytes,
                                                aligned ? bytes / 8 : 0, lanes, salt, sum});
}

using digest_function = void (*)(const block_state&, std::uint64_t, std::uint64_t*);

template <std::size_t Bytes, std::size_t>
struct any_float {
  template <class T>
    requires((std::is_same_v<T, float> || std::is_same_v<T, double>) && sizeof(T) == Bytes)
  operator T() const;
};

template <class T, std::size_t... I>
constexpr bool is_filled_by_floats(std::index_sequence<I...> /*members*/) {
  return requires { T{any_float<alignof(T), I>{}...}; };
}

/// Padding may differ between equal values, and C++ cannot say where a struct has some. So this admits only numbers,
/// structs of integers that leave no gaps, and structs of floats alone.
template <class T>
constexpr bool has_no_padding() {
  if constexpr (std::has_unique_object_representations_v<T> || find_data_type<T>().known() || cuda_vector<T>) {
    return true;
  } else if constexpr (std::is_aggregate_v<T> && sizeof(T) <= 64 * alignof(T)) {
    return is_filled_by_floats<T>(std::make_index_sequence<sizeof(T) / alignof(T)>{});
  } else {
    return false;
  }
}

}  // namespace meshax::detail

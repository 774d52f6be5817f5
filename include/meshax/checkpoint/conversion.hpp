#pragma once

// From the elements that a file holds to those that a restore gives, on the host.

#include <cstddef>
#include <vector>

#include <meshax/core/element_types.hpp>
#include <meshax/core/shape.hpp>

namespace meshax::detail {

/// A stored x gives NaN if it is among `missing`, and otherwise x * scale + offset, rounded to the nearest.
struct element_conversion {
  data_type from;
  double scale = 1;
  double offset = 0;
  std::vector<double> missing{};

  bool unpacks() const { return scale != 1 || offset != 0; }
};

inline bool holds_reals(const data_type& type) {
  return type.kind == data_type::family::real || type.kind == data_type::family::brain_real;
}

inline bool are_both_floats(const data_type& a, const data_type& b) {
  return holds_reals(a) ? holds_reals(b) : a.kind == data_type::family::complex && b.kind == a.kind;
}

/// `type` is real, or complex if the stored one is. The two ranges do not overlap.
MESHAX_INLINE void convert_elements(const element_conversion& how, const std::byte* from, const data_type& type,
                                    std::byte* to, index_t count);

MESHAX_INLINE void swap_byte_order(const data_type& type, std::byte* data, index_t count);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/conversion.ipp>
#endif

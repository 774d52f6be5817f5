#pragma once

// A lookup's output or a push's gradients: a block, or a view whose rows lie apart, such as columns of a wider matrix.

#include <cstddef>
#include <span>
#include <string_view>

#include <meshax/array/make_block.hpp>

namespace meshax::detail {

template <class X>
concept matrix_view = any_mdspan<X> || foreign_mdspan<X>;

/// All in bytes.
struct strided_rows {
  std::byte* first = nullptr;
  index_t count = 0;
  index_t bytes = 0;
  index_t stride = 0;

  /// From the first row's start to the last one's end.
  index_t extent() const { return count == 0 ? 0 : (count - 1) * stride + bytes; }
};

/// Throws unless the elements of a row are adjacent. `what` names the matrix.
MESHAX_INLINE strided_rows rows_of_view(const device_context& device, const void* first, const dims& shape,
                                        const dims& strides, index_t element_bytes, std::string_view what);

/// Throws if the rows overlap the result of a pending collective.
MESHAX_INLINE void begin_reading_rows(std::string_view call, const device_context& device, const strided_rows& rows);

/// Throws if rows of a view overlap each other, or a block that a collective is using.
MESHAX_INLINE void begin_writing_rows(std::string_view call, const device_context& device, const strided_rows& rows);

/// Throws if the outputs of two legs share a byte.
MESHAX_INLINE void require_apart(std::span<const strided_rows> targets);

template <class Matrix>
dims matrix_shape(const Matrix& given) {
  return make_dims(given.extent(0), given.extent(1));
}

template <class Matrix>
strided_rows rows_in([[maybe_unused]] const device_context& device, const Matrix& given,
                     [[maybe_unused]] std::string_view what) {
  constexpr auto element_bytes = static_cast<index_t>(sizeof(typename Matrix::value_type));
  if constexpr (device_block<Matrix>) {
    const block_state& state = access::state(given);
    return {state.data, state.shape[0], state.shape[1] * element_bytes, state.shape[1] * element_bytes};
  } else {
    const auto values = as_view(given);
    return rows_of_view(device, values.data_handle(), shape_of(values), byte_strides_of(values), element_bytes, what);
  }
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/lookup/impl/strided_rows.ipp>
#endif

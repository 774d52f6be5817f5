#pragma once

// The arrays that a caller gives a collection, checked and free of their types.

#include <concepts>
#include <optional>
#include <string_view>

#include <meshax/array/make_block.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/strided_rows.hpp>

namespace meshax::detail {

/// Integers of 32 or 64 bits.
struct integer_list {
  const std::byte* data = nullptr;
  index_t size = 0;
  bool is_wide = true;
  bool is_signed = true;

  MESHAX_HOST_DEVICE index_t operator[](index_t i) const {
    if (is_wide) return reinterpret_cast<const std::int64_t*>(data)[i];
    const std::uint32_t bits = reinterpret_cast<const std::uint32_t*>(data)[i];
    return is_signed ? index_t{static_cast<std::int32_t>(bits)} : index_t{bits};
  }

  /// For a CPU's loops: calls `f` with a typed pointer.
  template <class F>
  auto typed(const F& f) const {
    if (is_wide) return f(reinterpret_cast<const std::int64_t*>(data));
    if (is_signed) return f(reinterpret_cast<const std::int32_t*>(data));
    return f(reinterpret_cast<const std::uint32_t*>(data));
  }
};

template <class Float>
struct float_list {
  Float* data = nullptr;
  index_t size = 0;
  bool given = false;
};

struct jagged_input {
  integer_list ids;
  integer_list offsets;
  float_list<const float> weights{};
};

/// A batch's results, or their gradients.
template <class Float>
struct batch_floats {
  Float* matrix;
  index_t samples;
  index_t columns;
  index_t stride;
  float_list<Float> sequences{};

  /// Whether every row's address allows columns<float, 4>.
  bool is_aligned() const { return stride % 4 == 0 && (address_of(matrix) | address_of(sequences.data)) % 16 == 0; }
};

template <class Platform, class Key>
struct collection_arguments {
  device_context& device;

  template <class Ids, class Offsets>
  jagged_input jagged(const Ids& ids, const Offsets& offsets) const {
    static_assert(sizeof(typename view_of<const Ids>::value_type) <= sizeof(Key),
                  "meshax: 64-bit ids need a collection with 64-bit keys");
    return {integers(ids), integers(offsets)};
  }

  template <class Ids, class Offsets, class Weights>
  jagged_input jagged(const Ids& ids, const Offsets& offsets, const Weights& weights) const {
    jagged_input input = jagged(ids, offsets);
    input.weights = list<const float>("route", weights);
    return input;
  }

  template <class Float, class Array>
  float_list<Float> list(std::string_view call, Array& array) const {
    if constexpr (holds_floats<Float, 1, Array>()) {
      const block_state values = borrow_view(device, view_in<Float>(call, array));
      return {reinterpret_cast<Float*>(values.data), values.shape[0], true};
    } else {
      return {};
    }
  }

  template <class Float, class Matrix>
  batch_floats<Float> floats(std::string_view call, Matrix& matrix) const {
    if constexpr (holds_floats<Float, 2, Matrix>()) {
      const auto values = view_in<Float>(call, matrix);
      const dims shape = shape_of(values);
      const index_t stride = shape[0] > 1 ? static_cast<index_t>(values.stride(0)) : shape[1];
      if (shape.product() != 0) {
        require((shape[1] == 1 || values.stride(1) == 1) && stride >= shape[1], "embedding_collection::", call,
                ": the matrix must be row-major, or some columns of one that is");
        device.backend()->check_pointer(as_bytes(values.data_handle()));
        if constexpr (!any_block<Matrix>) {
          constexpr index_t bytes = sizeof(float);
          const strided_rows rows{const_cast<std::byte*>(as_bytes(values.data_handle())), shape[0], shape[1] * bytes,
                                  stride * bytes};
          std::is_const_v<Float> ? begin_reading_rows(call, device, rows) : begin_writing_rows(call, device, rows);
        }
      }
      return {values.data_handle(), shape[0], shape[1], stride};
    } else {
      return {};
    }
  }

  template <class Float, class Matrix, class Sequences>
  batch_floats<Float> floats(std::string_view call, Matrix& matrix, Sequences& sequences) const {
    batch_floats<Float> all = floats<Float>(call, matrix);
    all.sequences = list<Float>(call, sequences);
    return all;
  }

 private:
  template <class Float, std::size_t Rank, class Array>
  static constexpr bool holds_floats() {
    using given = view_of<Array>;
    constexpr bool fits = given::rank() == Rank && std::is_convertible_v<typename given::element_type(*)[], Float(*)[]>;
    static_assert(fits,
                  "meshax: an embedding_collection takes floats: a matrix of rank 2, and weights and sequences of rank "
                  "1; outputs must be writable");
    return fits;
  }

  template <class Element, class Array>
  auto view_in([[maybe_unused]] std::string_view call, Array& array) const {
    check_memory<Platform, Array>();
    if constexpr (any_block<Array>) {
      require_on(device, access::state(array), call);
      std::is_const_v<Element> ? begin_read(call, access::state(array)) : begin_write(call, access::state(array));
      return unnoted_view(array);
    } else {
      return as_view(array);
    }
  }

  template <class Array>
  integer_list integers(const Array& array) const {
    using value = typename view_of<const Array>::value_type;
    constexpr bool fits = view_of<const Array>::rank() == 1 && ring_key<value>;
    static_assert(fits, "meshax: ids and offsets are arrays of rank 1, of integers of 32 or 64 bits");
    const block_state values = borrow_view(device, view_in<const value>("route", array));
    return {values.data, values.shape[0], sizeof(value) == 8, std::is_signed_v<value>};
  }
};

}  // namespace meshax::detail

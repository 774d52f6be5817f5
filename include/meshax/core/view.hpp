#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include <cuda/std/mdspan>

#include <meshax/core/config.hpp>
#include <meshax/core/cuda_vectors.hpp>
#include <meshax/core/shape.hpp>
#include <meshax/core/strided_mapping.hpp>

namespace meshax {

/// A dense row-major array that someone else owns: `view<float, 2>(pointer, rows, columns)`.
template <class T, std::size_t Rank>
using view = cuda::std::mdspan<T, cuda::std::dextents<index_t, Rank>>;

/// What arrays can hold and devices can exchange.
template <class T>
concept element = (std::is_trivially_copyable_v<T> && !std::is_array_v<T>) || detail::short_float_pair<T>;

namespace detail {

template <class T>
inline constexpr bool is_mdspan = false;
template <class T, class Extents, class Layout, class Accessor>
inline constexpr bool is_mdspan<cuda::std::mdspan<T, Extents, Layout, Accessor>> = true;

template <class X>
concept any_mdspan = is_mdspan<std::remove_cvref_t<X>>;

/// std::mdspan, Kokkos's, and any other with their interface.
template <class X>
concept foreign_mdspan = !any_mdspan<X> && requires(const std::remove_cvref_t<X>& x) {
  typename std::remove_cvref_t<X>::mapping_type;
  x.data_handle();
  x.extents();
};

template <class X>
concept has_view = requires(X& x) {
  { x.view() } -> any_mdspan;
};

template <class X>
concept contiguous_container = requires(X& x) {
  x.data();
  x.size();
};

}  // namespace detail

/// An mdspan of any library, something with a `view()`, or a contiguous container such as a std::vector or a Thrust
/// vector.
template <class X>
concept viewable =
    detail::any_mdspan<X> || detail::foreign_mdspan<X> || detail::has_view<X> || detail::contiguous_container<X>;

namespace detail {

/// Whether the elements of X outlive the expression that names it. X is a reference type for an lvalue.
template <class X>
inline constexpr bool outlives_call = std::is_lvalue_reference_v<X> || any_mdspan<X> || foreign_mdspan<X> ||
                                      std::ranges::enable_borrowed_range<std::remove_cvref_t<X>>;

template <class Pointer>
auto* raw_pointer(Pointer pointer) {
  if constexpr (std::is_pointer_v<Pointer>) {
    return pointer;
  } else {
    return pointer.get();
  }
}

/// Another library's layout_right cannot be named here, so its strides are tried on a small array.
template <class Span, std::size_t... D>
constexpr bool is_row_major() {
  using extents_type = typename Span::extents_type;
  using mapping_type = typename Span::mapping_type;
  if constexpr (sizeof...(D) == 0) {
    return true;
  } else if constexpr (Span::is_always_exhaustive() && std::is_constructible_v<mapping_type, extents_type>) {
    const std::array<std::size_t, sizeof...(D)> sizes{
        (Span::static_extent(D) == cuda::std::dynamic_extent ? 2 : Span::static_extent(D))...};
    const mapping_type mapping{extents_type(static_cast<typename Span::index_type>(sizes[D])...)};
    std::size_t dense = 1;
    for (std::size_t d = sizeof...(D); d-- > 0; dense *= sizes[d]) {
      if (static_cast<std::size_t>(mapping.stride(d)) != dense) return false;
    }
    return true;
  } else {
    return false;
  }
}

/// The same elements as a cuda::std::mdspan, which kernels can use.
template <class Span, std::size_t... D>
auto own_mdspan(const Span& span, std::index_sequence<D...> /*dimensions*/) {
  using T = typename Span::element_type;
  static_assert(Span::is_always_strided() && std::is_same_v<typename Span::data_handle_type, T*> &&
                    std::is_same_v<typename Span::reference, T&>,
                "meshax: an mdspan needs a strided layout and the default accessor");
  using extents_type = cuda::std::extents<index_t, Span::static_extent(D)...>;
  const extents_type extents{static_cast<index_t>(span.extent(D))...};
  if constexpr (is_row_major<Span, D...>()) {
    return cuda::std::mdspan<T, extents_type>(span.data_handle(), extents);
  } else {
    const cuda::std::array<index_t, sizeof...(D)> strides{static_cast<index_t>(span.stride(D))...};
    return cuda::std::mdspan<T, extents_type, cuda::std::layout_stride>(span.data_handle(),
                                                                        strided_mapping(extents, strides));
  }
}

template <viewable X>
auto as_view(X& x) {
  if constexpr (any_mdspan<X>) {
    return x;
  } else if constexpr (foreign_mdspan<X>) {
    return own_mdspan(x, std::make_index_sequence<X::rank()>{});
  } else if constexpr (has_view<X>) {
    return x.view();
  } else {
    auto* data = raw_pointer(x.data());
    return view<std::remove_pointer_t<decltype(data)>, 1>(data, static_cast<index_t>(x.size()));
  }
}

// nvcc 12.4 puts another type in place of an alias of a decltype, if a member of the alias is named.
template <class X>
struct viewed {
  using type = decltype(as_view(std::declval<X&>()));
};

template <class X>
using view_of = typename viewed<X>::type;

enum class memory_space { unknown, host, device };

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t N>
inline constexpr bool is_std_array<std::array<T, N>> = true;

/// Where a container's type says that its elements live. Pointers and mdspans do not say.
template <class Container>
constexpr memory_space space_of() {
  using X = std::remove_cvref_t<Container>;
  if constexpr (requires { X::space; }) {
    return X::space;
  } else if constexpr (is_std_array<X>) {
    return memory_space::host;
  } else if constexpr (requires { typename X::allocator_type; }) {
    if (std::is_same_v<typename X::allocator_type, std::allocator<typename X::value_type>>) return memory_space::host;
#ifdef __CUDACC__
    // Thrust hands out proxies for elements that the host cannot address. Without CUDA, its device is the host.
    if (!std::is_reference_v<typename X::reference>) return memory_space::device;
#endif
  }
  return memory_space::unknown;
}

template <any_mdspan View>
dims shape_of(const View& values) {
  static_assert(View::rank() <= max_rank, "meshax: an array has at most 8 dimensions; merge some");
  dims shape{static_cast<int>(View::rank())};
  if constexpr (View::rank() > 0) {
    for (int d = 0; d < shape.rank; ++d) shape[d] = static_cast<index_t>(values.extent(d));
  }
  return shape;
}

template <any_mdspan View>
dims byte_strides_of(const View& values) {
  dims strides{static_cast<int>(View::rank())};
  if constexpr (View::rank() > 0) {
    for (int d = 0; d < strides.rank; ++d) {
      strides[d] = static_cast<index_t>(values.stride(d)) * static_cast<index_t>(sizeof(typename View::value_type));
    }
  }
  return strides;
}

// nvcc spells a caller's view<float, 2> as the first template that named it did, which g++ 13 may then refuse. So
// functions that return a view of a computed rank deduce its type.
template <class T, std::size_t... D>
auto make_view(T* data, [[maybe_unused]] const dims& shape, std::index_sequence<D...> /*dimensions*/) {
  return cuda::std::mdspan<T, cuda::std::dextents<index_t, sizeof...(D)>>(data, shape[D]...);
}

template <std::size_t Rank, class T>
auto make_view(T* data, const dims& shape) {
  return make_view(data, shape, std::make_index_sequence<Rank>{});
}

/// `strides` are in bytes.
template <class T, std::size_t... D>
auto make_strided_view(T* data, const dims& shape, [[maybe_unused]] const dims& strides,
                       [[maybe_unused]] std::index_sequence<D...> dimensions) {
  if constexpr (sizeof...(D) == 0) {
    return make_view(data, shape, dimensions);
  } else {
    using extents_type = cuda::std::dextents<index_t, sizeof...(D)>;
    const cuda::std::array<index_t, sizeof...(D)> steps{strides[D] / index_t{sizeof(T)}...};
    return cuda::std::mdspan<T, extents_type, cuda::std::layout_stride>(
        data, strided_mapping(extents_type(shape[D]...), steps));
  }
}

template <class T>
auto* as_bytes(T* data) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>*>(data);
}

}  // namespace detail
}  // namespace meshax

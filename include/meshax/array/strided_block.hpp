#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include <meshax/array/block_state.hpp>
#include <meshax/core/axis_algebra.hpp>
#include <meshax/core/mistake.hpp>
#include <meshax/core/view.hpp>

namespace meshax {

template <element T, std::size_t Rank, class Varying, platform Platform>
class block;

/// A slice or a transpose of a block. It shares the block's elements and keeps them alive. They need not be adjacent,
/// so it has no `data()` or `begin()`; `copy` makes a block of it.
template <element T, std::size_t Rank, class Varying, platform Platform>
class strided_block {
 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using varying_type = Varying;
  using platform_type = Platform;
  static constexpr std::size_t rank = Rank;
  static constexpr auto space = Platform::on_host ? detail::memory_space::host : detail::memory_space::device;

  /// It converts as a block does, and from one.
  template <class U, class Fewer>
    requires(std::convertible_to<U (*)[], T (*)[]> && detail::is_subset<Fewer, Varying>)
  strided_block(strided_block<U, Rank, Fewer, Platform> other) : state_(std::move(detail::access::state(other))) {
    if constexpr (!std::is_const_v<T>) detail::note_learnt<Varying>();
  }

  template <class U, class Fewer>
    requires(std::convertible_to<U (*)[], T (*)[]> && detail::is_subset<Fewer, Varying>)
  strided_block(block<U, Rank, Fewer, Platform> other) : state_(std::move(detail::access::state(other))) {
    if constexpr (!std::is_const_v<T> && !std::is_same_v<Fewer, Varying>) detail::note_learnt<Varying>();
  }

  // These turn mistakes into readable errors.

  template <class U, class Other, template <class, std::size_t, class, class> class Kind>
    requires(!detail::is_subset<Other, Varying>)
  strided_block& operator=(const Kind<U, Rank, Other, Platform>& /*other*/) {
    static_assert(detail::never<Other>,
                  "meshax: the value may vary along more axes than the slice that it is assigned to; give it a "
                  "variable of its own, or reduce it with psum");
    return *this;
  }

  template <std::integral... I>
  block<T, sizeof...(I), Varying, Platform> reshaped(I... /*extents*/) const {
    static_assert(detail::never<I...>, "meshax: a slice's elements need not be adjacent; reshape copy(slice)");
    return detail::stand_in<block<T, sizeof...(I), Varying, Platform>>();
  }

  MESHAX_DETAIL_NO_INDEXING("take a part with at, slice or rows, compute with vmap, or read to_host(device, slice)")

  index_t extent(int d) const { return state_.shape[detail::checked_dimension(d, Rank)]; }
  index_t size() const { return state_.shape.product(); }

  /// An mdspan with `layout_stride`, in the device's memory.
  auto view() const& {
    detail::note_learnt<Varying>();
    if constexpr (!std::is_const_v<T>) detail::expose(state_);
    return unnoted_view(*this);
  }
  void view() const&& = delete;  // The view could outlive the elements; name the slice first.

  // These are a block's.

  strided_block slice(int d, interval part) const { return strided_block(detail::sliced(state_, d, part)); }
  strided_block slice(int d, index_t start, index_t stop) const { return slice(d, interval{start, stop}); }

  strided_block rows(index_t start, index_t stop) const
    requires(Rank >= 1)
  {
    return slice(0, start, stop);
  }

  strided_block columns(index_t start, index_t stop) const
    requires(Rank == 2)
  {
    return slice(1, start, stop);
  }

  auto at(int d, index_t i) const
    requires(Rank >= 1)
  {
    return detail::access::make<strided_block<T, Rank - 1, Varying, Platform>>(detail::indexed(state_, d, i));
  }

  template <std::integral... I>
  strided_block transposed(I... order) const {
    static_assert(sizeof...(I) == 0 || sizeof...(I) == Rank,
                  "meshax: give transposed() every dimension in its new order, or none to reverse them");
    return strided_block(detail::reordered(state_, detail::make_dims(order...)));
  }

 private:
  friend detail::access;
  explicit strided_block(detail::strided_state state) : state_(std::move(state)) {}

  friend auto unnoted_view(const strided_block& self) {
    return detail::make_strided_view(reinterpret_cast<T*>(self.state_.data), self.state_.shape, self.state_.strides,
                                     std::make_index_sequence<Rank>{});
  }

  detail::strided_state state_;
};

namespace detail {

template <class T>
inline constexpr bool is_strided_block = false;
template <class T, std::size_t Rank, class Varying, class Platform>
inline constexpr bool is_strided_block<strided_block<T, Rank, Varying, Platform>> = true;

}  // namespace detail
}  // namespace meshax

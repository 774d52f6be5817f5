#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include <meshax/array/strided_block.hpp>
#include <meshax/core/axis_algebra.hpp>
#include <meshax/core/into.hpp>
#include <meshax/core/mistake.hpp>
#include <meshax/core/view.hpp>

namespace meshax {

/// A dense row-major array on one device. `Varying` is the set of mesh axes along which its value may differ. Copies
/// share the elements, which are freed after the last copy is gone and the device's work on them is done.
template <element T, std::size_t Rank, class Varying, platform Platform>
class block {
  static_assert(alignof(T) <= detail::allocation_alignment, "meshax: elements may be aligned to at most 256 bytes");

 public:
  using element_type = T;
  using value_type = std::remove_const_t<T>;
  using varying_type = Varying;
  using platform_type = Platform;
  static constexpr std::size_t rank = Rank;
  static constexpr auto space = Platform::on_host ? detail::memory_space::host : detail::memory_space::device;

  /// A block converts to a read-only one, and to one that may vary along more axes.
  template <class U, class Fewer>
    requires(std::convertible_to<U (*)[], T (*)[]> && detail::is_subset<Fewer, Varying>)
  block(block<U, Rank, Fewer, Platform> other) : state_(std::move(detail::access::state(other))) {
    // What is written through this block no longer shows in the other's type.
    if constexpr (!std::is_const_v<T>) detail::note_learnt<Varying>();
  }

  /// Turns a loop's accumulator of the wrong type into a readable error.
  template <class U, std::size_t OtherRank, class Other, template <class, std::size_t, class, class> class Kind>
    requires(!std::is_convertible_v<Kind<U, OtherRank, Other, Platform>, block>)
  block& operator=(const Kind<U, OtherRank, Other, Platform>& /*other*/) {
    static_assert(detail::is_subset<Other, Varying>,
                  "meshax: the value may vary along more axes than the block that it is assigned to; start an "
                  "accumulator from zeros_like(all that it depends on), or reduce the value with psum");
    static_assert(!detail::is_subset<Other, Varying>,
                  "meshax: a block takes only a dense block of its own element type and rank, and a writable one only "
                  "a writable one; assign copy(value)");
    return *this;
  }

  MESHAX_DETAIL_NO_INDEXING("take a part with at, slice or rows, compute with vmap, or read to_host(device, block)")

  index_t extent(int d) const { return state_.shape[detail::checked_dimension(d, Rank)]; }
  index_t size() const { return state_.shape.product(); }

  T* data() const& {
    detail::note_learnt<Varying>();
    if constexpr (!std::is_const_v<T>) detail::expose(state_);
    return reinterpret_cast<T*>(state_.data);
  }
  auto view() const& { return detail::make_view<Rank>(data(), state_.shape); }

  /// The elements in row-major order, in the device's memory: for algorithms that run under `thrust_policy`.
  T* begin() const& { return data(); }
  T* end() const& { return data() + size(); }

  // The pointer would outlive a temporary block; name the block first.
  void begin() const&& = delete;
  void end() const&& = delete;
  void data() const&& = delete;
  void view() const&& = delete;

  /// Rows `start` to `stop` of the first dimension, without a copy.
  block rows(index_t start, index_t stop) const
    requires(Rank >= 1)
  {
    detail::require(0 <= start && start <= stop && stop <= extent(0), "rows ", start, " to ", stop,
                    " are outside a block of shape ", state_.shape);
    detail::block_state part = state_;
    part.shape[0] = stop - start;
    part.data += start * detail::dense_strides(state_.shape, sizeof(T))[0];
    return block(std::move(part));
  }

  /// Indices `start` to `stop` of dimension `d`, without a copy. A negative dimension counts from the end.
  strided_block<T, Rank, Varying, Platform> slice(int d, index_t start, index_t stop) const {
    return slice(d, interval{start, stop});
  }
  strided_block<T, Rank, Varying, Platform> slice(int d, interval part) const { return strided().slice(d, part); }

  strided_block<T, Rank, Varying, Platform> columns(index_t start, index_t stop) const
    requires(Rank == 2)
  {
    return slice(1, start, stop);
  }

  /// Index `i` of dimension `d`, as a slice that lacks that dimension.
  auto at(int d, index_t i) const
    requires(Rank >= 1)
  {
    return strided().at(d, i);
  }

  /// The slice whose dimension k is this block's `order[k]`. Without arguments, the dimensions are reversed.
  template <std::integral... I>
  strided_block<T, Rank, Varying, Platform> transposed(I... order) const {
    return strided().transposed(order...);
  }

  /// The same elements under other extents, without a copy.
  template <std::integral... I>
  block<T, sizeof...(I), Varying, Platform> reshaped(I... extents) const {
    detail::block_state other = state_;
    other.shape = detail::make_dims(extents...);
    detail::require(detail::byte_size(other.shape, sizeof(T)) == state_.bytes(), "a block of shape ", state_.shape,
                    " cannot be reshaped to ", other.shape);
    return detail::access::make<block<T, sizeof...(I), Varying, Platform>>(std::move(other));
  }

 private:
  friend detail::access;
  explicit block(detail::block_state state) : state_(std::move(state)) {}

  strided_block<T, Rank, Varying, Platform> strided() const { return *this; }

  /// For a map, whose results' types carry what it reads.
  friend auto unnoted_view(const block& self) {
    return detail::make_view<Rank>(reinterpret_cast<T*>(self.state_.data), self.state_.shape);
  }

  detail::block_state state_;
};

namespace detail {

template <class T>
inline constexpr bool is_block = false;
template <class T, std::size_t Rank, class Varying, class Platform>
inline constexpr bool is_block<block<T, Rank, Varying, Platform>> = true;

}  // namespace detail

template <class B>
concept device_block = detail::is_block<std::remove_cv_t<B>>;

/// A block or a strided_block.
template <class B>
concept any_block = device_block<B> || detail::is_strided_block<std::remove_cv_t<B>>;

/// The block that a body gets for an array of T with this spec. Use `const T` for an input.
template <element T, partition_spec Spec, device_mesh Mesh>
using block_of = block<T, Spec::rank, detail::axis_set<Spec>, typename Mesh::platform_type>;

namespace detail {

template <class Block, class Varying>
struct revaried;
template <class T, std::size_t Rank, class Before, class Platform, class Varying>
struct revaried<block<T, Rank, Before, Platform>, Varying> {
  using type = block<T, Rank, Varying, Platform>;
};
template <class T, std::size_t Rank, class Before, class Platform, class Varying>
struct revaried<strided_block<T, Rank, Before, Platform>, Varying> {
  using type = strided_block<T, Rank, Varying, Platform>;
};

template <class Block, class Varying>
using with_varying = typename revaried<Block, Varying>::type;

/// Checks that a call may write a `Result` into a `Target`.
template <class Result, class Target>
constexpr bool check_target() {
  if constexpr (!any_block<Target>) {
    static_assert(any_block<Target>,
                  "meshax: into() needs a block here; wrap your own memory with borrow(device, memory)");
    return false;
  } else {
    constexpr bool same =
        std::is_same_v<typename Target::element_type, typename Result::element_type> && Target::rank == Result::rank;
    constexpr bool varies = is_subset<typename Result::varying_type, typename Target::varying_type>;
    static_assert(same, "meshax: the block given to into() must be writable, with the result's element type and rank");
    static_assert(varies,
                  "meshax: the block given to into() claims a replication that the result lacks; give one that varies "
                  "along the same axes");
    return same && varies;
  }
}

}  // namespace detail
}  // namespace meshax

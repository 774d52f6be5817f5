#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <meshax/core/tree/tree_map.hpp>
#include <meshax/core/view.hpp>

namespace meshax {
namespace detail {

/// Asks for a host_array of this shape whose elements are left uninitialised.
struct uninitialised {
  dims shape;
};

/// What to_host takes, or refuses with advice.
struct fetched_leaves {
  template <class T>
  static constexpr bool has() {
    return sharded_argument<T> || requires { T::space; };
  }
};

}  // namespace detail

/// A dense row-major array in host memory: what to_host returns. It is also a range of its elements.
template <element T, std::size_t Rank>
class host_array {
 public:
  using value_type = T;
  static constexpr std::size_t rank = Rank;
  static constexpr detail::memory_space space = detail::memory_space::host;

  /// Every element starts as `T{}`.
  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  explicit host_array(I... extents) : host_array(detail::uninitialised{detail::make_dims(extents...)}) {
    std::fill(begin(), end(), T{});
  }

  explicit host_array(const detail::uninitialised& like)
      : shape_(like.shape),
        values_(std::make_unique_for_overwrite<T[]>(detail::byte_size(like.shape, sizeof(T)) / sizeof(T))) {}

  host_array(const host_array& other) : host_array(detail::uninitialised{other.shape_}) {
    std::copy(other.begin(), other.end(), begin());
  }
  /// Leaves `other` empty.
  host_array(host_array&& other) noexcept
      : shape_(std::exchange(other.shape_, detail::dims{Rank})), values_(std::move(other.values_)) {}
  host_array& operator=(host_array other) noexcept {
    std::swap(shape_, other.shape_);
    std::swap(values_, other.values_);
    return *this;
  }
  ~host_array() = default;

  index_t extent(int d) const { return shape_[detail::checked_dimension(d, Rank)]; }
  index_t size() const { return values_ ? shape_.product() : 0; }

  T* data() { return values_.get(); }
  const T* data() const { return values_.get(); }
  T* begin() { return data(); }
  T* end() { return data() + size(); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }

  auto view() & { return detail::make_view<Rank>(data(), shape_); }
  auto view() const& { return detail::make_view<Rank>(data(), shape_); }
  void view() const&& = delete;  // The view would outlive the array; name the array first.

  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  T& operator()(I... index) {
    return view()(index...);
  }
  template <std::integral... I>
    requires(sizeof...(I) == Rank)
  const T& operator()(I... index) const {
    return view()(index...);
  }

  std::vector<T> to_vector() const { return std::vector<T>(begin(), end()); }

  friend bool operator==(const host_array& a, const host_array& b)
    requires std::equality_comparable<T>
  {
    return a.shape_ == b.shape_ && std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  detail::dims shape_;
  std::unique_ptr<T[]> values_;
};

/// A copy of a `gpu::device_array` in host memory. Blocks.
template <class Array>
  requires requires(const Array& array) { download_whole(array, nullptr); }
host_array<typename Array::value_type, Array::rank> to_host(const Array& array) {
  host_array<typename Array::value_type, Array::rank> result(detail::uninitialised{detail::shape_of(array.view())});
  download_whole(array, result.data());
  return result;
}

/// The array itself, so that one source can read a map's result whether it ran on the host or on a GPU's stream.
template <element T, std::size_t Rank>
host_array<T, Rank> to_host(host_array<T, Rank> array) {
  return array;
}

/// The tree with a host_array for each of its arrays, and a copy of all else.
template <detail::tree_of<detail::fetched_leaves> Tree>
auto to_host(const Tree& tree) {
  return detail::replace_leaves<detail::fetched_leaves>(
      "to_host", [](const auto& array) { return to_host(array); }, tree);
}

}  // namespace meshax

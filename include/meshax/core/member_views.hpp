#pragma once

// Finds the views in a caller's struct, so that their memory can be checked before a kernel follows them.
//
// C++20 cannot list members, and a structured binding is a hard error for many structs. So a scratch struct is
// initialised once from objects that convert to anything, each view gets a marked pointer, and the marks give the
// offsets. A class that is not an aggregate stays opaque.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <meshax/core/arithmetic.hpp>
#include <meshax/core/view.hpp>

namespace meshax::detail {

struct member_view {
  std::ptrdiff_t offset;
  const void* (*first_element)(const std::byte* view);  // null if the view is empty
};

template <class T>
concept pointer_view = is_mdspan<T> && std::is_pointer_v<typename T::data_handle_type> &&
                       std::is_default_constructible_v<typename T::mapping_type> &&
                       std::is_default_constructible_v<typename T::accessor_type>;

template <class T>
concept plain_struct =
    std::is_class_v<T> && std::is_aggregate_v<T> && !std::is_empty_v<T> && element<T> && sizeof(T) >= sizeof(void*);

// A caller's struct may have arrays, or members that can be made in two ways.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

class view_marker {
 public:
  template <plain_struct T>
  static std::vector<member_view> views_in() {
    std::vector<member_view> views;
    const T scratch = view_marker(views).operator T();
    std::vector<member_view> found;
    for (std::size_t i = 0; i < views.size(); ++i) {
      const std::ptrdiff_t at = find_mark(scratch, i);
      if (at >= 0) found.push_back({at - views[i].offset, views[i].first_element});
    }
    return found;
  }

  /// For an rvalue, so that it wins over a member's constructor that takes any const reference.
  template <element T>
  operator T() && {
    if constexpr (pointer_view<T>) {
      const std::size_t i = views_->size();
      const T marked(std::bit_cast<typename T::data_handle_type>(mark(i)), typename T::mapping_type{});
      views_->push_back({find_mark(marked, i), &first_element_of<T>});
      return marked;
    } else if constexpr (member_count<T>() > 0) {
      return from_members<T>(std::make_index_sequence<member_count<T>()>{});
    } else {
      return std::bit_cast<T>(std::array<std::byte, sizeof(T)>{});  // NOLINT(bugprone-sizeof-expression)
    }
  }

 private:
  static constexpr std::size_t most_members = 64;

  explicit view_marker(std::vector<member_view>& views) : views_(&views) {}

  template <std::size_t>
  view_marker member() const {
    return *this;
  }

  template <class T, std::size_t... I>
  static constexpr bool takes(std::index_sequence<I...> /*members*/) {
    return requires(const view_marker& any) { T{any.member<I>()...}; };
  }

  template <class T, std::size_t Count = lesser(sizeof(T), most_members)>
  static constexpr std::size_t member_count() {
    if constexpr (!plain_struct<T> || Count == 0) {
      return 0;
    } else if constexpr (takes<T>(std::make_index_sequence<Count>{})) {
      return Count;
    } else {
      return member_count<T, Count - 1>();
    }
  }

  template <class T, std::size_t... I>
  T from_members(std::index_sequence<I...> /*members*/) const {
    return T{member<I>()...};
  }

  static std::uintptr_t mark(std::size_t i) { return 0x6d65'7368'6178'0000 + i * 256; }

  /// The offset of mark `i`, or -1.
  template <class T>
  static std::ptrdiff_t find_mark(const T& value, std::size_t i) {
    const std::uintptr_t wanted = mark(i);
    for (std::size_t at = 0; at + sizeof(wanted) <= sizeof(T); at += sizeof(wanted)) {
      if (std::memcmp(as_bytes(std::addressof(value)) + at, &wanted, sizeof(wanted)) == 0)
        return static_cast<std::ptrdiff_t>(at);
    }
    return -1;
  }

  template <class View>
  static const void* first_element_of(const std::byte* bytes) {
    const View& values = *reinterpret_cast<const View*>(bytes);
    return values.size() == 0 ? nullptr : const_cast<const typename View::value_type*>(values.data_handle());
  }

  std::vector<member_view>* views_;
};

#pragma GCC diagnostic pop

/// Calls `f` with the address of the first element of each view in `value` that has any.
template <class T, class F>
void for_each_member_view([[maybe_unused]] const T& value, [[maybe_unused]] const F& f) {
  if constexpr (plain_struct<T>) {
    static const std::vector<member_view> views = view_marker::views_in<T>();
    for (const member_view& member : views) {
      if (const void* first = member.first_element(as_bytes(std::addressof(value)) + member.offset)) f(first);
    }
  }
}

}  // namespace meshax::detail

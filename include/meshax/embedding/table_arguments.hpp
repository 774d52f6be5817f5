#pragma once

// The checks on the arrays that an embedding_table's calls take.

#include <string_view>
#include <type_traits>

#include <meshax/array/make_block.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

template <class Key>
struct key_list {
  Key* first;
  index_t count;
};

template <class Platform>
struct table_arguments {
  device_context& device;
  std::string_view call;

  template <class Key, class Array>
  key_list<Key> keys(Array& given) const {
    const block_state array = checked<Key, 1>(given);
    require(array.shape[0] <= most_ids, "embedding_table::", call, ": ", array.shape[0],
            " keys in one call are over the limit of ", most_ids);
    return {reinterpret_cast<Key*>(array.data), array.shape[0]};
  }

  /// `what` names it in an error.
  template <class Element, class Array, class... Length>
  Element* array(std::string_view what, Array& given, index_t count, Length... length) const {
    const block_state values = checked<Element, 1 + sizeof...(Length)>(given);
    const dims shape = make_dims(count, length...);
    require(values.shape == shape, "embedding_table::", call, ": the shape of the ", what, " is ", values.shape,
            ", but ", count, " keys need ", shape);
    return reinterpret_cast<Element*>(values.data);
  }

 private:
  template <class Element, std::size_t Rank, class Array>
  block_state checked(Array& array) const {
    using given = view_of<Array>;
    constexpr bool fits =
        given::rank() == Rank && std::is_convertible_v<typename given::element_type(*)[], Element(*)[]>;
    static_assert(fits,
                  "meshax: an embedding_table takes keys of rank 1 and its key type, rows of rank 2 and its element "
                  "type, and float state and gradients of rank 2; outputs must be writable");
    if constexpr (device_block<Array>) require_on(device, access::state(array), call);
    if constexpr (fits && check_memory<Platform, Array>()) {
      return borrow_view(device, as_view(array));
    } else {
      return {};
    }
  }
};

}  // namespace meshax::detail

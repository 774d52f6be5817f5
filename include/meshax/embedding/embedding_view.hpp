#pragma once

#include <concepts>

#include <meshax/embedding/table/table_arrays.hpp>
#include <meshax/lookup/partitioner.hpp>
#include <meshax/lookup/summand.hpp>
#include <meshax/runtime/mesh.hpp>

namespace meshax {

/// float, or a 16-bit floating-point class such as half or bfloat16.
template <class T>
concept embedding_element = std::same_as<T, float> || detail::short_float<T>;

/// What a kernel takes, by value, to read and change an embedding_table's rows. It is valid until the table next gains
/// or loses keys, or reserves room.
template <ring_key Key, embedding_element T>
class embedding_view {
 public:
  MESHAX_HOST_DEVICE index_t width() const { return width_; }

  /// The key's `width()` elements, or null. It counts as a use at the time when the view was made.
  MESHAX_HOST_DEVICE T* find(Key key) const {
    const detail::id_index entry = state_.find(key);
    if (entry == detail::no_id) return nullptr;
    state_.uses.mark_late(entry);
    return reinterpret_cast<T*>(state_.records[entry]);
  }

 private:
  friend detail::access;
  embedding_view(const detail::table_arrays<Key>& arrays, index_t width) : state_(arrays), width_(width) {}

  detail::table_arrays<Key> state_;
  index_t width_;
};

}  // namespace meshax

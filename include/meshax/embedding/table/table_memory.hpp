#pragma once

#include <memory>

#include <meshax/embedding/table/entry_store.hpp>
#include <meshax/embedding/table/growing_index.hpp>

namespace meshax::detail {

/// A table's entries and index, which grow together and stay under its cap.
template <class Platform>
class table_memory {
 public:
  table_memory(const std::shared_ptr<device_backend>& backend, const table_limits& given, id_index* overflowed)
      : limits(given), entries(backend, given), index(backend, overflowed) {}

  /// The keys that fit with no change to either.
  index_t capacity() const { return lesser(entries.capacity(), index.room()); }
  std::size_t bytes() const { return entries.capacity() * limits.entry_bytes() + index.bytes(); }

  /// With `exactly`, it makes little more room than that.
  void make_room(index_t keys, bool exactly) {
    if (keys <= capacity()) return;
    index.make_room(limits, keys, exactly);
    if (keys <= entries.capacity()) return;
    entries.grow_to(limits.grown_capacity(exactly ? 0 : entries.capacity(), keys, limits.is_last(index.size())));
  }

  table_limits limits;
  entry_store<Platform> entries;
  growing_index<Platform> index;
};

}  // namespace meshax::detail

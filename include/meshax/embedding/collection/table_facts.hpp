#pragma once

// What loops and kernels know of a collection's tables. They read an array of these, so that one launch serves all.

#include <cstdint>

#include <meshax/embedding/collection/row_spread.hpp>
#include <meshax/embedding/records.hpp>
#include <meshax/lookup/partitioner.hpp>

namespace meshax::detail {

/// A key's position on the ring.
template <class Key>
MESHAX_HOST_DEVICE std::uint32_t owner_of(Key key, bool declared, row_spread spread) {
  if (declared) return spread.owner(static_cast<std::uint32_t>(key));
  return static_cast<std::uint32_t>(hash_partitioner{}(key, static_cast<int>(spread.shards)));
}

template <class Key, class T>
struct table_facts {
  /// A declared table has only the records, which are its rows. The clocks of `uses` leave out the collection's.
  table_arrays<Key> arrays;
  std::byte* state;  // with the records' shifts
  index_t state_stride;
  record_initialiser<T> initialise;
  newcomer_rule newcomers = newcomer_rule::insert;  // in the latest call that could insert

  MESHAX_HOST_DEVICE bool is_hashed() const { return arrays.counters != nullptr; }
  MESHAX_HOST_DEVICE index_t width() const { return initialise.layout.width; }
  MESHAX_HOST_DEVICE T* row(id_index entry) const { return reinterpret_cast<T*>(arrays.records[entry]); }
  MESHAX_HOST_DEVICE float* state_of(id_index entry) const {
    return reinterpret_cast<float*>(state + (entry * state_stride + shift_of(arrays.records.shifts, entry)));
  }
};

/// A hashed table's keys, and those that a batch would add.
struct table_growth {
  id_index report;  // of its counters
  id_index added;
};

/// A declared row starts as a hashed table's would for its id.
template <class T>
struct initialise_rows_step {
  record_initialiser<T> initialise;  // with no state in its layout
  T* rows;
  float* state;
  index_t state_width;
  row_spread spread;
  std::uint32_t position;

  MESHAX_HOST_DEVICE void operator()(index_t row, index_t lane, index_t lanes) const {
    initialise(static_cast<std::uint64_t>(spread.id_at(static_cast<std::uint32_t>(row), position)),
               reinterpret_cast<std::byte*>(rows + row * initialise.layout.width), lane, lanes);
    for (index_t j = lane; j < state_width; j += lanes) state[row * state_width + j] = initialise.state;
  }
};

}  // namespace meshax::detail

#pragma once

// A collection's configuration after it has been checked, free of types.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/embedding/collection_config.hpp>
#include <meshax/lookup/lookup_notes.hpp>
#include <meshax/ring/schedule.hpp>
#include <meshax/runtime/device.hpp>

namespace meshax::detail {

enum class feature_kind : std::uint8_t { sum, mean, padded, jagged };

struct feature_facts {
  index_t column;
  index_t rows;  // that its table declares
  std::int64_t padding;
  id_index slot;
  id_index width;
  id_index length;  // in the matrix, in rows of its table
  feature_kind kind;
  bool weighted;
  bool has_padding;

  template <class Key>
  MESHAX_HOST_DEVICE bool is_padding(Key id) const {
    return has_padding && id == static_cast<Key>(padding);
  }
  template <class Key>
  MESHAX_HOST_DEVICE bool refuses(Key id) const {
    return rows != 0 && static_cast<std::uint64_t>(id) >= static_cast<std::uint64_t>(rows) && !is_padding(id);
  }

  /// Its share of the sequences.
  MESHAX_HOST_DEVICE index_t sequence_floats(index_t ids) const {
    return kind == feature_kind::jagged ? ids * width : 0;
  }
};

/// A table's *slot* is its place in a list that has the sharded tables first.
struct slot_facts {
  id_index table;
  id_index width;
  bool declared;
};

/// On a GPU, a row_part of the matrix. A sequence's are numbered through all its rows.
struct alignas(8) matrix_part {
  id_index feature;
  id_index number;
};

/// What loops and kernels read of a plan. Keys travel in *bins*: one for each position on the ring and each sharded
/// table, and then one for each replicated table.
struct plan_arrays {
  const feature_facts* features;
  const id_index* by_slot;  // the features, in the order of their slots
  const slot_facts* slots;
  const matrix_part* matrix_parts;
  const int* positions;  // on the ring, of each device of the mesh
  const int* ring;       // the devices of this one's ring
  index_t feature_count;
  index_t slot_count;
  index_t sharded;  // slots
  int shards;
  int devices;
  int me;
  int position;
  int piece_slack;  // 3 on a GPU, where the rows of a table start at a multiple of four elements

  MESHAX_HOST_DEVICE index_t bins() const { return (shards - 1) * sharded + slot_count; }
  MESHAX_HOST_DEVICE index_t bin_of(index_t slot, index_t owner) const {
    return (slot < sharded ? owner : shards - 1) * sharded + slot;
  }
  MESHAX_HOST_DEVICE index_t slot_of(index_t bin) const {
    return bin < shards * sharded ? bin % sharded : bin - (shards - 1) * sharded;
  }
  MESHAX_HOST_DEVICE std::uint32_t shards_of(index_t slot) const { return slot < sharded ? shards : 1; }
};

/// On the host, calls `f(slot, features)` for each table that has a feature.
template <class F>
void for_each_slot(const plan_arrays& plan, const F& f) {
  for (index_t first = 0, stop = 0; first < plan.feature_count; first = stop) {
    const id_index slot = plan.features[plan.by_slot[first]].slot;
    while (stop < plan.feature_count && plan.features[plan.by_slot[stop]].slot == slot) ++stop;
    f(index_t{slot}, std::span(plan.by_slot + first, plan.by_slot + stop));
  }
}

/// What the types of a collection decide.
struct collection_types {
  std::string_view element;
  std::string_view optimizer;
  std::size_t key_bytes;
  std::size_t element_bytes;
  bool signed_keys;
};

class collection_plan {
 public:
  MESHAX_INLINE collection_plan(const device_state& on, const axis_list& over, const collection_types& given_types,
                                std::span<const table_config> table_list, std::span<const feature_config> feature_list,
                                const collection_options& options);
  collection_plan(const collection_plan&) = delete;
  collection_plan& operator=(const collection_plan&) = delete;

  MESHAX_INLINE const feature_facts& feature_at(index_t feature) const;
  MESHAX_INLINE index_t feature_named(std::string_view name) const;
  MESHAX_INLINE index_t table_named(std::string_view name) const;

  index_t matrix_part_count() const { return std::ssize(matrix_parts_); }

  /// For messages.
  MESHAX_INLINE std::string name_feature(index_t feature) const;
  MESHAX_INLINE std::string describe() const;

  /// Equal on two devices only for the same collection. Alike ones are told apart as rings are.
  MESHAX_INLINE std::uint64_t identity() const;

  std::shared_ptr<cluster> cluster_of_devices;
  device_context* device;
  device_group ring;
  device_group all;
  collection_types types;
  std::vector<table_config> tables;
  std::vector<feature_config> features;
  ring_options transfers;
  index_t columns = 0;
  index_t narrowest = most_ids;
  index_t widest = 0;
  index_t widest_odd = 0;         // of the widths that are no multiple of four
  bool any_in_fours = false;      // whether a feature's is one
  bool fours_are_aligned = true;  // whether the rows of all such features start at one, in the matrix or the sequences
  bool any_declared = false;
  bool any_hashed = false;
  bool any_with_policy = false;  // for eviction, expiry or admission
  bool any_weighted = false;
  bool any_mean = false;
  bool any_jagged = false;
  plan_arrays on_host{};
  plan_arrays on_device{};

 private:
  MESHAX_INLINE void place_table(index_t t, const collection_options& options);
  MESHAX_INLINE void add_feature(index_t f, std::span<const id_index> slot_of_table);
  MESHAX_INLINE void publish();

  std::vector<feature_facts> facts_;
  std::vector<id_index> by_slot_;
  std::vector<slot_facts> slots_;
  std::vector<matrix_part> matrix_parts_;
  std::vector<int> positions_;
  std::vector<buffer> uploaded_;
  std::shared_ptr<ring_mark> mark_;
  bool any_odd_jagged_ = false;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/collection/impl/plan.ipp>
#endif

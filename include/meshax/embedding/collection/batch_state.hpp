#pragma once

// A routed batch and its transfers, free of types.

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <meshax/embedding/collection/arguments.hpp>
#include <meshax/embedding/collection/pieces.hpp>
#include <meshax/runtime/exchange.hpp>

namespace meshax::detail {

/// What loops and kernels read of a batch's lists. A *bag* is one feature of one sample.
struct bag_arrays {
  plan_arrays plan;
  index_t samples;
  const id_index* offsets;
  const float* weights;  // zero for padding; null unless a feature is weighted
  const float* scales;   // of each bag of a mean
  const index_t* sequence_starts;
  const id_index* links;  // each id's place in `key_rows`, or no_id for padding
  const key_row* key_rows;

  /// Where the row of id `i` goes, and where its gradient is.
  template <class Float>
  MESHAX_HOST_DEVICE Float* row_in(const batch_floats<Float>& all, index_t feature, index_t sample, index_t i) const {
    const feature_facts& facts = plan.features[feature];
    if (facts.kind == feature_kind::jagged)
      return all.sequences.data + sequence_starts[feature] + (i - offsets[feature * samples]) * facts.width;
    const index_t before = facts.kind == feature_kind::padded ? i - offsets[feature * samples + sample] : 0;
    return all.matrix + sample * all.stride + facts.column + before * facts.width;
  }
};

struct batch_state {
  MESHAX_INLINE explicit batch_state(std::shared_ptr<const collection_plan> of);

  /// Takes the sizes, or leaves the batch empty and says what is wrong with them.
  MESHAX_INLINE batch_fault measure(const jagged_input& input);

  /// From the first id of each feature, and the count of all.
  MESHAX_INLINE void note_features(function_ref<index_t(index_t)> first_id);

  MESHAX_INLINE dims sequence_shape(index_t feature, index_t floats) const;
  MESHAX_INLINE void require_shapes(std::string_view call, const dims& matrix, index_t sequences,
                                    bool has_sequences) const;

  /// Makes room for the records, and for `extra_bytes` after them.
  MESHAX_INLINE void reserve_records(std::size_t extra_bytes);

  /// Swaps the records, on the host or on a GPU, and leaves all of them on the host. Throws what any device found
  /// wrong. Collective; blocks.
  MESHAX_INLINE void swap_records();

  MESHAX_INLINE void add_up_pieces();

  /// A call's transfers show that all devices brought the same batch.
  MESHAX_INLINE operation operation_for(std::string_view name) const;

  /// These also show that they have the same `settings`, a fingerprint of the optimisers or their steps.
  MESHAX_INLINE operation operation_for_step(std::string_view name, std::uint64_t settings) const;

  /// Sends each holder its keys, or the sums of their gradients, in one post.
  MESHAX_INLINE void send_keys(std::byte* arrived) const;
  MESHAX_INLINE void send_sums(float* sums, std::uint64_t settings) const;

  /// The transfers of one tick of the sums, to every replica of its positions. Tick 0, which there always is, also has
  /// those that stay at this position, and the replicated tables'.
  MESHAX_INLINE void add_sums(const ring_schedule& schedule, index_t tick, float* sums,
                              std::vector<transfer>& to) const;

  /// The transfers of one tick of the ring, which bring back rows.
  MESHAX_INLINE void add_rows(const ring_schedule& schedule, index_t tick, std::byte* rows,
                              std::vector<transfer>& to) const;

  /// The keys on the wire whose rows a device gets from this one.
  MESHAX_INLINE interval asked_by(int device) const;

  index_t wanted() const { return host_pieces.total(piece_layout::wanted_starts); }
  index_t arrivals() const { return host_pieces.total(piece_layout::wire_starts); }
  index_t wanted_elements() const { return host_pieces.total(piece_layout::wanted_places); }
  index_t elements() const { return wanted_elements() + host_pieces.total(piece_layout::wire_places); }
  index_t bag_count() const { return samples * plan->on_host.feature_count; }
  bool is_one_hot(index_t f) const { return longest_bags[f] == 1 && first_ids[f + 1] - first_ids[f] == samples; }

  MESHAX_INLINE bag_arrays bags() const;

  std::shared_ptr<const collection_plan> plan;
  index_t samples = 0;
  index_t ids = 0;
  std::uint64_t ticket = 0;  // equal on all devices
  std::vector<index_t> first_ids;
  std::vector<index_t> sequence_starts;
  std::vector<id_index> longest_bags;  // on a CPU, of each feature

  buffer offsets;
  buffer weights;
  buffer scales;
  buffer given_ids;      // on a CPU, of hashed tables; see kept_ids
  buffer codes;          // on a CPU, of the other ids, or no_id for padding; see row_codes
  buffer id_bags;        // on a GPU
  buffer device_starts;  // the sequence_starts, on a GPU

  bool has_keys = false;  // Threads of one process put them off until a call needs them.
  buffer links;
  buffer keys;
  buffer key_rows;
  index_t largest = 0;
  piece_layout host_pieces{};
  piece_layout pieces{};  // in the device's memory

  buffer arrived;  // see arrival_arrays
  bool is_chained = false;
  bool was_admitted = false;
  std::optional<std::uint64_t> entries_version;  // of the tables, when the arrivals were given entries

  std::optional<buffer> kept_rows;  // from `forward`, for the gradients of weights

 private:
  MESHAX_INLINE void swap_on_device(const operation& op);
  /// The keys, or the rows, that leave and that arrive.
  struct piece_memory {
    bool of_rows;
    const std::byte* from;
    std::byte* to;
    index_t item_bytes;
  };

  piece_memory memory_of(float* sums) const {
    return {true, as_bytes(sums), as_bytes(sums + wanted_elements()), sizeof(float)};
  }
  MESHAX_INLINE void add_pieces(const piece_memory& memory, int peer, interval slots, std::vector<transfer>& to) const;
  MESHAX_INLINE void send_pieces(const operation& op, const piece_memory& memory) const;

  /// The bytes of a tick's chunk of the sharded tables' pieces, which start at number `first` of a list of starts.
  MESHAX_INLINE interval chunk_in(const ring_schedule& schedule, index_t tick, int list, index_t first,
                                  index_t element_bytes) const;
  MESHAX_INLINE std::string explain(const batch_fault& fault) const;

  std::vector<std::byte> records_;
  std::vector<index_t> sums_;
  buffer device_records_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/embedding/collection/impl/batch_state.ipp>
#endif

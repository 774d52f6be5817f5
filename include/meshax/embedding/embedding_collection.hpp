#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <meshax/embedding/collection/arguments.hpp>
#include <meshax/embedding/collection/collection_state.hpp>

namespace meshax {

/// One device's ids for every feature, and where they go. It refers to none of its arguments, and serves any number of
/// calls on the collection that made it. Made by embedding_collection::route.
class embedding_batch {
 public:
  index_t samples() const { return state_->samples; }
  index_t ids() const { return state_->ids; }

  /// The floats in the `sequences`: one array with the rows of every sequence feature that has no fixed length.
  index_t sequence_floats() const { return state_->sequence_starts.back(); }

  /// Such a feature's part of the sequences or of their gradients, as [its ids, width], without a copy.
  template <device_block Sequences>
  auto sequence(index_t feature, const Sequences& sequences) const {
    static_assert(Sequences::rank == 1, "meshax: the sequences are a block of rank 1, with sequence_floats() floats");
    const detail::dims shape = state_->sequence_shape(feature, sequences.size());
    const index_t start = state_->sequence_starts[feature];
    return sequences.rows(start, start + shape.product()).reshaped(shape[0], shape[1]);
  }

 private:
  friend detail::access;
  explicit embedding_batch(std::shared_ptr<detail::batch_state> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::batch_state> state_;
};

/// One device's part of a model's embedding tables, and the features that read them. Made by make_embedding_collection.
///
/// Call it on its device's thread. Arrays are blocks, views or containers in that device's memory. Whatever T is,
/// results and gradients are floats. A *matrix* has the shape (samples, columns()), and may be some columns of a wider
/// one. `route`, `forward`, `evaluate` and `backward` are collective over the whole mesh, and ordered on the compute
/// stream.
template <ring_key Key, embedding_element T, device_mesh Mesh, sparse_optimizer Optimizer = sgd>
class embedding_collection {
 public:
  using key_type = Key;
  using value_type = T;
  using platform_type = typename Mesh::platform_type;
  using optimizer_type = Optimizer;
  using table_type = collection_table<Key, T, platform_type, Optimizer>;

  /// The features' columns lie side by side, in the order of the list.
  index_t columns() const { return state_.plan().columns; }

  /// The first column of a feature, given by its number or its name.
  index_t column_of(index_t feature) const { return state_.plan().feature_at(feature).column; }
  index_t column_of(std::string_view feature) const { return column_of(state_.plan().feature_named(feature)); }

  /// In the order of the list.
  std::span<table_type> tables() { return state_.tables(); }
  std::span<const table_type> tables() const { return state_.tables(); }

  table_type& table(std::string_view name) { return tables()[state_.plan().table_named(name)]; }
  const table_type& table(std::string_view name) const { return tables()[state_.plan().table_named(name)]; }

  /// A line for each table, with its size and its placement.
  std::string describe() const { return state_.plan().describe(); }

  /// Takes a batch in the layout of TorchRec's KeyedJaggedTensor: with B samples, feature f of sample b has the ids
  /// from `offsets[f * B + b]` up to the next offset. Both are integers of 32 or 64 bits, and B may differ between
  /// devices. It blocks, reads no table, and may be called ahead. Wrong input on one device throws on all of them.
  template <viewable Ids, viewable Offsets>
  embedding_batch route(const Ids& ids, const Offsets& offsets) {
    return detail::access::make<embedding_batch>(state_.route(given().jagged(ids, offsets)));
  }

  /// The same with a float for each id, which only weighted features read.
  template <viewable Ids, viewable Offsets, viewable Weights>
  embedding_batch route(const Ids& ids, const Offsets& offsets, const Weights& weights) {
    return detail::access::make<embedding_batch>(state_.route(given().jagged(ids, offsets, weights)));
  }

  /// For training: looks the batch up, after creating the keys that are missing. An empty list gives zeros. No table
  /// evicts the batch's keys before its `backward`, or its end.
  auto forward(const embedding_batch& batch) {
    auto out = matrix_for(batch);
    forward(batch, into(out));
    return out;
  }

  template <viewable Matrix>
  void forward(const embedding_batch& batch, detail::into_argument<Matrix> out) {
    state_.forward(detail::access::state(batch), given().template floats<float>("forward", out.target));
  }

  template <viewable Matrix, viewable Sequences>
  void forward(const embedding_batch& batch, detail::into_argument<Matrix> out,
               detail::into_argument<Sequences> sequences) {
    state_.forward(detail::access::state(batch),
                   given().template floats<float>("forward", out.target, sequences.target));
  }

  /// For evaluation and serving: the same, but a missing key gives zeros, and nothing changes, not even the order of
  /// eviction.
  auto evaluate(const embedding_batch& batch) const {
    auto out = matrix_for(batch);
    evaluate(batch, into(out));
    return out;
  }

  template <viewable Matrix>
  void evaluate(const embedding_batch& batch, detail::into_argument<Matrix> out) const {
    state_.evaluate(*detail::access::state(batch), given().template floats<float>("evaluate", out.target));
  }

  template <viewable Matrix, viewable Sequences>
  void evaluate(const embedding_batch& batch, detail::into_argument<Matrix> out,
                detail::into_argument<Sequences> sequences) const {
    state_.evaluate(*detail::access::state(batch),
                    given().template floats<float>("evaluate", out.target, sequences.target));
  }

  /// One step of each table's optimiser, with each key's gradients summed over its features and over all devices.
  template <viewable Matrix>
  void backward(const embedding_batch& batch, const Matrix& gradients) {
    state_.backward(*detail::access::state(batch), given().template floats<const float>("backward", gradients));
  }

  template <viewable Matrix, viewable Sequences>
  void backward(const embedding_batch& batch, const Matrix& gradients, const Sequences& sequence_gradients) {
    state_.backward(*detail::access::state(batch),
                    given().template floats<const float>("backward", gradients, sequence_gradients));
  }

  /// The same, and it writes the gradient of each id's weight: zero unless its feature is weighted. That takes the rows
  /// as the batch's latest `forward` read them.
  template <viewable Matrix, viewable Weights>
  void backward(const embedding_batch& batch, const Matrix& gradients,
                detail::into_argument<Weights> weight_gradients) {
    state_.backward(*detail::access::state(batch), given().template floats<const float>("backward", gradients),
                    given().template list<float>("backward", weight_gradients.target));
  }

  template <viewable Matrix, viewable Sequences, viewable Weights>
  void backward(const embedding_batch& batch, const Matrix& gradients, const Sequences& sequence_gradients,
                detail::into_argument<Weights> weight_gradients) {
    state_.backward(*detail::access::state(batch),
                    given().template floats<const float>("backward", gradients, sequence_gradients),
                    given().template list<float>("backward", weight_gradients.target));
  }

 private:
  friend detail::access;

  embedding_collection(const detail::device_state& on, const detail::axis_list& over,
                       std::span<const table_config> table_list, std::span<const feature_config> features,
                       std::span<const Optimizer> optimizers, const collection_options& options)
      : state_(on, over, table_list, features, optimizers, options) {}

  using matrix_type = detail::fresh_block<float, 2, Mesh>;

  detail::collection_arguments<platform_type, Key> given() const {
    detail::note_learnt<typename Mesh::axes_type>();
    return {state_.device()};
  }

  matrix_type matrix_for(const embedding_batch& batch) const {
    return detail::access::make<matrix_type>(detail::allocate_block(
        state_.device().backend(), detail::make_dims(batch.samples(), columns()), sizeof(float)));
  }

  mutable detail::collection_state<Key, T, platform_type, Optimizer> state_;  // evaluation uses its scratch
};

/// This device's part of a collection whose sharded tables are spread over the axes `Over`. Along the mesh's other axes
/// the tables are replicated, and train as one. `optimizers` has one for each table. Not collective, but every device
/// must give the same arguments, and make its collections in the same order.
template <ring_key Key, embedding_element T, axis_selection... Over, device_mesh Mesh, sparse_optimizer Optimizer>
embedding_collection<Key, T, Mesh, Optimizer> make_embedding_collection(const device<Mesh>& self,
                                                                        const std::vector<table_config>& tables,
                                                                        const std::vector<feature_config>& features,
                                                                        const std::vector<Optimizer>& optimizers,
                                                                        const collection_options& options = {}) {
  static_assert(
      sizeof...(Over) > 0,
      "meshax: name the axes that tables are sharded over: make_embedding_collection<Key, T, x>(device, ...)");
  detail::note_learnt<typename Mesh::axes_type>();
  return detail::access::make<embedding_collection<Key, T, Mesh, Optimizer>>(
      detail::access::state(self), detail::lower_axes<detail::axis_list_of<Over...>, typename Mesh::axes_type>(),
      std::span(tables), std::span(features), std::span(optimizers), options);
}

/// The same with one optimiser, of which each table gets a copy.
template <ring_key Key, embedding_element T, axis_selection... Over, device_mesh Mesh, sparse_optimizer Optimizer = sgd>
embedding_collection<Key, T, Mesh, Optimizer> make_embedding_collection(const device<Mesh>& self,
                                                                        const std::vector<table_config>& tables,
                                                                        const std::vector<feature_config>& features,
                                                                        const Optimizer& optimizer = {},
                                                                        const collection_options& options = {}) {
  return make_embedding_collection<Key, T, Over...>(self, tables, features,
                                                    std::vector<Optimizer>(tables.size(), optimizer), options);
}

}  // namespace meshax

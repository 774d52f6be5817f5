#pragma once

// Data-parallel training: each device takes a part of every batch. The tables are one collection, and the dense
// weights are replicated. Batches do not depend on the number of devices, so only the model's rounding does.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include <meshax/embedding.hpp>

#include "clicks.hpp"
#include "metrics.hpp"
#include "network.hpp"

namespace example::click_model {

struct shards : mx::axis<"shards"> {};
using progress_taker = std::function<void(mx::index_t)>;

template <class Mesh>
class dlrm {
  network_shape shape_;

 public:
  using collection = mx::embedding_collection<std::int64_t, float, Mesh, mx::rowwise_adagrad>;
  using replicated = mx::sharded_array<float, mx::spec<mx::none>, Mesh>;

  // Everything that training changes.
  mx::per_device<collection> embeddings;
  replicated weights;
  replicated squares;  // Adagrad's state for the weights

  dlrm(const Mesh& mesh, const model_config& config, mx::index_t batch)
      : shape_(config),
        embeddings(mesh, [&](mx::device<Mesh>& device) { return make_embeddings(device, config); }),
        weights(mx::shard<mx::spec<mx::none>>(mesh, shape_.first_weights())),
        squares(mx::zeros<float, mx::spec<mx::none>>(mesh, {shape_.parameters()})),
        features_(std::ssize(config.features)),
        batch_(batch) {}

  /// Takes a step for each batch of the samples, and returns their logits from before it. After each, device 0 tells
  /// `progress` how many steps are done.
  std::vector<float> train(const click_log& log, sample_list samples, const progress_taker& progress) {
    return run(log, samples, true, progress);
  }

  /// Changes nothing. An id that a hashed table has not seen counts as zeros.
  std::vector<float> evaluate(const click_log& log, sample_list samples) { return run(log, samples, false, {}); }

 private:
  static constexpr double sparse_rate = 0.05;
  static constexpr float dense_rate = 0.05F;
  static constexpr mx::index_t hidden = network_shape::hidden;

  using list = mx::block_of<float, mx::spec<shards>, Mesh>;
  using matrix = mx::block_of<float, mx::spec<shards, mx::none>, Mesh>;

  /// One device's part of a batch, and what the layers make of it.
  struct activations {
    mx::embedding_batch ids;
    matrix numbers;
    list labels;
    matrix x;
    matrix top;
    list logits;
  };

  static collection make_embeddings(mx::device<Mesh>& device, const model_config& config) {
    std::vector<mx::table_config> tables;
    std::vector<mx::feature_config> features;
    tables.reserve(config.tables.size());
    for (const auto& [name, rows, width] : config.tables)
      tables.push_back({.name = name, .width = width, .rows = rows});
    for (const auto& [name, table, kind, most_ids] : config.features) {
      mx::feature_config feature{.name = name, .table = tables[table].name};
      if (kind == feature_kind::mean) feature.pooling = mx::pooling::mean;
      if (kind == feature_kind::sequence) {
        feature.pooling = mx::pooling::sequence;
        feature.length = most_ids;
      }
      features.push_back(feature);
    }
    return mx::make_embedding_collection<std::int64_t, float, shards>(
        device, tables, features, mx::rowwise_adagrad{.learning_rate = sparse_rate, .epsilon = 1e-4});
  }

  std::vector<float> run(const click_log& log, sample_list samples, bool trains, const progress_taker& progress) {
    const auto body = [&](mx::device<Mesh>& device, auto own_weights, auto own_squares) {
      const auto pairs = mx::to_device(device, shape_.pairs);
      const interact interaction{shape_.bottom, shape_.embedded, pairs.view()};
      const list logits = mx::zeros<float>(device, std::ssize(samples));
      for (mx::index_t first = 0; first < std::ssize(samples); first += batch_) {
        const mx::index_t count = std::min(batch_, std::ssize(samples) - first);
        const mx::interval mine = mx::block_interval(count, mx::axis_size<shards>(device), device.id());
        const activations now = load(device, log, samples.subspan(first + mine.start, mine.size()),
                                     logits.rows(first + mine.start, first + mine.stop));
        forward(device, now, interaction, own_weights.data(), trains);
        if (!trains) continue;
        // The collection and psum both add the devices' gradients up, so the mean is over the whole batch.
        const list gradients = backward(device, now, interaction, own_weights.data(), 1 / static_cast<float>(count));
        mx::vmap(adagrad_step{dense_rate})(mx::psum<shards>(device, gradients), mx::into(own_weights),
                                           mx::into(own_squares));
        if (device.id() == 0) progress(first / batch_ + 1);
      }
      return mx::psum<shards>(device, logits);
    };
    return mx::to_host(mx::shard_map<mx::spec<mx::none>>(body)(mx::into(weights), mx::into(squares))).to_vector();
  }

  activations load(mx::device<Mesh>& device, const click_log& log, sample_list samples, const list& logits) {
    std::vector<std::int64_t> ids;
    std::vector<std::int64_t> offsets{0};
    for (mx::index_t feature = 0; feature < features_; ++feature) {
      for (const std::int64_t sample : samples) {
        const auto own = log.ids(sample, feature);
        ids.insert(ids.end(), own.begin(), own.end());
        offsets.push_back(std::ssize(ids));
      }
    }
    const mx::index_t count = std::ssize(samples);
    std::vector<float> numbers(count * shape_.numbers, 1);
    std::vector<float> labels(count);
    for (mx::index_t i = 0; i < count; ++i) {
      std::ranges::copy(log.numbers(samples[i]), numbers.begin() + i * shape_.numbers);
      labels[i] = log.label(samples[i]);
    }
    return {embeddings[device].route(mx::to_device(device, ids), mx::to_device(device, offsets)),
            mx::to_device(device, numbers).reshaped(count, shape_.numbers),
            mx::to_device(device, labels),
            mx::empty<float>(device, count, shape_.columns()),
            mx::empty<float>(device, count, hidden + 1),
            logits};
  }

  void forward(mx::device<Mesh>& device, const activations& now, const interact& interaction, float* all, bool trains) {
    multiply(device, whole(now.numbers), shape_.bottom_in(all), view_of(now.x.columns(0, shape_.bottom)));
    const auto embedded = now.x.columns(shape_.bottom, shape_.embedded);
    if (trains) {
      embeddings[device].forward(now.ids, mx::into(embedded));
    } else {
      embeddings[device].evaluate(now.ids, mx::into(embedded));
    }
    mx::vmap(interaction)(mx::into(now.x));
    multiply(device, whole(now.x), shape_.top_in(all), view_of(now.top.columns(0, hidden)));
    mx::vmap(predict{shape_.last_in(all).data_handle()})(mx::into(now.top), mx::into(now.logits));
  }

  /// Trains the tables, and returns this device's gradients of the dense weights.
  list backward(mx::device<Mesh>& device, const activations& now, const interact& interaction, float* all,
                float share) {
    const mx::index_t count = now.labels.size();
    const list of_logits = mx::empty<float>(device, count);
    const matrix of_top = mx::empty<float>(device, count, hidden);
    const matrix of_x = mx::empty_like(now.x);
    mx::vmap(loss_gradients{shape_.last_in(all).data_handle(), share})(now.top, now.logits, now.labels,
                                                                       mx::into(of_logits), mx::into(of_top));
    multiply(device, whole(of_top), transposed(shape_.top_in(all)), whole(of_x));
    mx::vmap(interaction)(now.x, mx::into(of_x));
    embeddings[device].backward(now.ids, of_x.columns(shape_.bottom, shape_.embedded));

    list of_all = mx::empty<float>(device, shape_.parameters());
    multiply(device, transposed(whole(now.top)), matrix_at(of_logits.data(), count, 1), shape_.last_in(of_all.data()));
    multiply(device, transposed(whole(now.x)), whole(of_top), shape_.top_in(of_all.data()));
    multiply(device, transposed(whole(now.numbers)), view_of(of_x.columns(0, shape_.bottom)),
             shape_.bottom_in(of_all.data()));
    return of_all;
  }

  template <class Slice>
  static strided view_of(const Slice& part) {
    return part.view();
  }
  static strided whole(const matrix& m) { return view_of(m.columns(0, m.extent(1))); }

  mx::index_t features_;
  mx::index_t batch_;
};

}  // namespace example::click_model

#pragma once

// Data-parallel training with sharded tables. Batches do not depend on the number of devices, so neither does the
// model.

#include <cmath>
#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include <meshax/embedding.hpp>

#include "model.hpp"
#include "ratings.hpp"

namespace example::recommender {

struct shards : mx::axis<"shards"> {};

template <class Mesh>
class trainer {
 public:
  using platform = typename Mesh::platform_type;
  using table = mx::embedding_table<std::int64_t, float, platform, mx::adagrad>;
  using ring = mx::ring<std::int64_t, float, platform, mx::hash_partitioner>;

  // Everything that training changes: the tables with their optimiser state, and `dense`.
  mx::per_device<table> users;
  mx::per_device<table> items;
  mx::per_device<ring> user_rings;
  mx::per_device<ring> item_rings;
  mx::sharded_array<float, mx::spec<mx::none>, Mesh> dense;

  /// The model learns ratings less `mean`, in units of `deviation`.
  trainer(const Mesh& mesh, float mean, float deviation)
      : users(make_tables(mesh, 1)),
        items(make_tables(mesh, 2)),
        user_rings(make_rings(mesh)),
        item_rings(make_rings(mesh)),
        dense(make_dense(mesh)),
        mesh_(mesh),
        mean_(mean),
        deviation_(deviation) {}

  /// One pass in an order that only `epoch` decides. Returns the mean squared error. Device 0 tells `progress` the
  /// share that is done.
  double train_epoch(std::vector<rating> ratings, int epoch, const std::function<void(double)>& progress) {
    std::mt19937_64 random(epoch);
    for (std::size_t i = ratings.size(); i > 1; --i) std::swap(ratings[i - 1], ratings[random() % i]);

    const auto loss = mx::shard_map<mx::spec<mx::none>>([&](mx::device<Mesh>& device, auto weights) {
      const share mine = share_of(device, ratings);
      const auto squares = mx::zeros<float>(device, 1);
      for (mx::index_t b = 0; b + 1 < std::ssize(mine.starts); ++b) {
        const auto part = [&](const auto& all) { return all.rows(mine.starts[b], mine.starts[b + 1]); };
        const auto sums = step(device, part(mine.users), part(mine.items), part(mine.values), weights.data());
        const auto count = static_cast<float>(std::min(batch, std::ssize(ratings) - b * batch));
        mx::vmap(add_multiple{-dense_rate / count})(sums.rows(0, width), mx::into(weights));
        mx::vmap(add_multiple{1})(sums.rows(width, width + 1), mx::into(squares));
        if (device.id() == 0) progress(static_cast<double>(b + 1) / static_cast<double>(mine.starts.size() - 1));
      }
      return mx::assume_replicated<shards>(device, squares);
    })(mx::into(dense));
    return mean_square(mx::to_host(loss)(0), ratings.size());
  }

  /// The root mean squared error. A user or an item that training never saw has a row of zeros.
  double rmse(const std::vector<rating>& ratings) {
    const auto total = mx::shard_map<mx::spec<mx::none>>([&](mx::device<Mesh>& device, auto weights) {
      const share mine = share_of(device, ratings);
      const auto [user_rows, item_rows] =
          mx::ring_lookup(mx::leg(user_rings[device], mine.users, users[device].finder()),
                          mx::leg(item_rings[device], mine.items, items[device].finder()));
      const auto errors = mx::vmap(rating_error{weights.data()})(user_rows, item_rows, mine.values);
      std::vector<double> squares(1);
      for (const double error : mx::to_host(device, errors)) squares[0] += error * error;
      return mx::psum<shards>(device, mx::to_device(device, squares));
    })(dense);
    return std::sqrt(mean_square(mx::to_host(total)(0), ratings.size()));
  }

 private:
  static constexpr mx::index_t batch = 1024;
  static constexpr float decay = 0.1F;
  static constexpr float dense_rate = 0.05F;

  template <class T>
  using list = mx::block_of<T, mx::spec<shards>, Mesh>;

  /// One device's part of every batch.
  struct share {
    list<std::int64_t> users;
    list<std::int64_t> items;
    list<float> values;
    std::vector<mx::index_t> starts;
  };

  /// Looks both tables up, pushes the gradients back, and returns the sums of rating_gradients' shared row.
  auto step(mx::device<Mesh>& device, const list<std::int64_t>& user_ids, const list<std::int64_t>& item_ids,
            const list<float>& values, const float* weights) {
    ring& user_ring = user_rings[device];
    ring& item_ring = item_rings[device];
    const auto [to_users, to_items] = mx::route_ids(mx::leg(user_ring, user_ids), mx::leg(item_ring, item_ids));
    const auto [user_rows, item_rows] = mx::ring_lookup(mx::leg(user_ring, to_users, users[device].inserter()),
                                                        mx::leg(item_ring, to_items, items[device].inserter()));
    const auto user_gradients = mx::empty_like(user_rows);
    const auto item_gradients = mx::empty_like(item_rows);
    const auto shared = mx::empty<float>(device, values.size(), width + 1);
    mx::vmap(rating_gradients{weights, decay})(user_rows, item_rows, values, mx::into(user_gradients),
                                               mx::into(item_gradients), mx::into(shared));
    mx::ring_push(mx::leg(user_ring, to_users, user_gradients, users[device].updater()),
                  mx::leg(item_ring, to_items, item_gradients, items[device].updater()));
    return mx::psum<shards>(device, mx::vmap<mx::in_axes<1>>(column_sum{})(shared));
  }

  share share_of(mx::device<Mesh>& device, const std::vector<rating>& ratings) const {
    std::vector<std::int64_t> user_ids;
    std::vector<std::int64_t> item_ids;
    std::vector<float> values;
    std::vector<mx::index_t> starts{0};
    for (mx::index_t first = 0; first < std::ssize(ratings); first += batch) {
      for (mx::index_t i = first + device.id(); i < std::min(first + batch, std::ssize(ratings)); i += mesh_.size()) {
        user_ids.push_back(ratings[i].user);
        item_ids.push_back(ratings[i].item);
        values.push_back((ratings[i].value - mean_) / deviation_);
      }
      starts.push_back(std::ssize(values));
    }
    return {mx::to_device(device, user_ids), mx::to_device(device, item_ids), mx::to_device(device, values), starts};
  }

  double mean_square(double total, std::size_t count) const {
    return total * deviation_ * deviation_ / static_cast<double>(count);
  }

  static mx::per_device<table> make_tables(const Mesh& mesh, std::uint64_t seed) {
    return {mesh, [&](mx::device<Mesh>& device) {
              return mx::make_embedding_table<std::int64_t, float>(
                  device, width, mx::adagrad{.learning_rate = 0.05, .initial_accumulator = 0.1}, {.seed = seed});
            }};
  }

  static mx::per_device<ring> make_rings(const Mesh& mesh) {
    return {mesh, [](mx::device<Mesh>& device) {
              return mx::make_ring<std::int64_t, float, shards>(device, width, mx::hash_partitioner{});
            }};
  }

  static auto make_dense(const Mesh& mesh) {
    std::vector<float> start(width, 1);
    start[factors] = 0;
    return mx::shard<mx::spec<mx::none>>(mesh, start);
  }

  Mesh mesh_;
  float mean_;
  float deviation_;
};

}  // namespace example::recommender

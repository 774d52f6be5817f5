// Collections train as a plain model does.

#include <memory>
#include <tuple>
#include <utility>

#include "embedding/collection_model.hpp"

namespace test::collections {

struct trial {
  int steps = 3;
  index_t samples = 5;  // on the first device
  index_t margin = 0;   // columns on either side of the collection's
  bool narrow = false;  // ids and offsets have 32 bits
  double limit = std::numeric_limits<double>::infinity();
  mx::collection_options options{};
};

/// One device's batch, and room for its results.
template <class Layer, class Device>
class driver {
  index_t stride() const { return layer_.columns() + 2 * margin_; }
  auto uploaded(const floats& all) const { return mx::to_device(device_, matrix(all, batch_.samples(), stride())); }

 public:
  driver(Device& device, Layer& layer, const model_config& config, const jagged_batch& input, const trial& how)
      : device_(device), layer_(layer), config_(config), margin_(how.margin), batch_(route(input, how.narrow)) {}

  double error_of(const by_feature& expected, bool trains) {
    const auto whole = uploaded(floats(batch_.samples() * stride(), untouched));
    const auto sequences = mx::empty<float>(device_, batch_.sequence_floats());
    const auto part = columns_in(whole);
    trains ? layer_.forward(batch_, mx::into(part), mx::into(sequences))
           : std::as_const(layer_).evaluate(batch_, mx::into(part), mx::into(sequences));
    const floats found = mx::to_host(device_, whole).to_vector();
    const floats wanted = matrix_of(expected);
    double error = distance({found.begin(), found.end()}, {wanted.begin(), wanted.end()});
    for (index_t f = 0; f < std::ssize(expected); ++f) {
      if (!config_.is_jagged(f)) continue;
      const floats rows = mx::to_host(device_, batch_.sequence(f, sequences)).to_vector();
      error = std::max(error, distance({rows.begin(), rows.end()}, expected[f]));
    }
    return error;
  }

  /// Returns the gradients of the weights.
  doubles backward(const by_feature& gradients) {
    const auto whole = uploaded(matrix_of(gradients));
    const auto sequences = mx::empty<float>(device_, batch_.sequence_floats());
    for (index_t f = 0; f < std::ssize(gradients); ++f) {
      if (!config_.is_jagged(f)) continue;
      const auto rows = batch_.sequence(f, sequences);
      const floats values(gradients[f].begin(), gradients[f].end());
      mx::copy(mx::to_device(device_, matrix(values, rows.extent(0), rows.extent(1))), mx::into(rows));
    }
    const auto of_weights = mx::empty<float>(device_, batch_.ids());
    layer_.backward(batch_, columns_in(whole), sequences, mx::into(of_weights));
    const floats found = mx::to_host(device_, of_weights).to_vector();
    return {found.begin(), found.end()};
  }

 private:
  static constexpr float untouched = -77;

  template <class Block>
  auto columns_in(const Block& whole) const {
    return whole.columns(margin_, margin_ + layer_.columns());
  }

  /// The arguments are gone, or spoilt, before the batch is used.
  mx::embedding_batch route(const jagged_batch& input, bool narrow) {
    const auto weights = mx::to_device(device_, input.weights);
    const auto routed = [&](const auto& ids, const auto& offsets) {
      mx::embedding_batch made = layer_.route(ids, offsets, weights);
      mx::copy(mx::zeros_like(ids), mx::into(ids));
      mx::copy(mx::zeros_like(offsets), mx::into(offsets));
      mx::copy(mx::zeros_like(weights), mx::into(weights));
      return made;
    };
    if constexpr (sizeof(typename Layer::key_type) == 8) {
      if (!narrow) return routed(mx::to_device(device_, input.ids), mx::to_device(device_, input.offsets));
    }
    return routed(mx::to_device(device_, std::vector<std::int32_t>(input.ids.begin(), input.ids.end())),
                  mx::to_device(device_, std::vector<std::int32_t>(input.offsets.begin(), input.offsets.end())));
  }

  floats matrix_of(const by_feature& values) const {
    floats all(batch_.samples() * stride(), untouched);
    for (index_t f = 0; f < std::ssize(values); ++f) {
      const index_t columns = config_.columns_of(f);
      for (index_t i = 0; i < batch_.samples() * columns; ++i)
        all[i / columns * stride() + margin_ + layer_.column_of(f) + i % columns] = static_cast<float>(values[f][i]);
    }
    return all;
  }

  Device& device_;
  Layer& layer_;
  const model_config& config_;
  index_t margin_;
  mx::embedding_batch batch_;
};

/// The greatest error of any result. Each device runs the whole plain model for itself, and routes a step ahead. The
/// second device has no samples in the first step.
template <class Key, class T, class Mesh, class Optimizer>
double error_in_training(const Mesh& mesh, const model_config& config, const std::vector<Optimizer>& optimizers,
                         const plain_model::optimizer& plain_step, const trial& how) {
  doubles errors(mesh.size());
  mx::shard_map<>(mesh, [&](mx::device<Mesh>& device) {
    auto layer =
        mx::make_embedding_collection<Key, T, x>(device, config.tables, config.features, optimizers, how.options);
    model_config seeded = config;
    for (mx::table_config& table : seeded.tables) table = layer.table(table.name).config();
    plain_model model(seeded, plain_step);
    const int me = device.id();
    const auto draw = [&](int step, int d) {
      return draw_batch(config, step == 0 && d == 1 ? 0 : how.samples + d % 3, 100 * step + d);
    };
    using driver_type = driver<decltype(layer), mx::device<Mesh>>;
    auto next = std::make_unique<driver_type>(device, layer, config, draw(0, me), how);
    double& error = errors[me];
    for (int step = 0; step < how.steps; ++step) {
      const auto now =
          std::exchange(next, std::make_unique<driver_type>(device, layer, config, draw(step + 1, me), how));
      std::vector<jagged_batch> all;
      all.reserve(mesh.size());
      for (int d = 0; d < mesh.size(); ++d) all.push_back(draw(step, d));
      error = std::max(error, now->error_of(model.look_up(all[me], true), true));
      error = std::max(error,
                       distance(now->backward(model.gradients(all[me])), model.weight_gradients(all[me], how.limit)));
      model.train(all, how.limit);
    }
    error = std::max(error, next->error_of(model.look_up(draw(how.steps, me), false), false));
  })();
  return std::ranges::max(errors);
}

/// Each table has a rate of its own.
double rate_of(const std::string& table) { return 0.01 * static_cast<double>(1 + table.size() % 4); }

template <class Mesh>
double rowwise_error(const Mesh& mesh, const model_config& config, const trial& how = {}) {
  std::vector<mx::rowwise_adagrad> optimizers;
  optimizers.reserve(config.tables.size());
  for (const mx::table_config& table : config.tables)
    optimizers.push_back({.learning_rate = rate_of(table.name), .initial_accumulator = 0.5, .max_gradient = how.limit});
  const auto step = [](const std::string& table, int /*step*/, doubles& row, const doubles& sum, doubles& state) {
    state.resize(1, 0.5);
    for (const double g : sum) state[0] += g * g / static_cast<double>(sum.size());
    for (std::size_t j = 0; j < row.size(); ++j) row[j] -= rate_of(table) * sum[j] / (std::sqrt(state[0]) + 1e-8);
  };
  return error_in_training<std::int64_t, float>(mesh, config, optimizers, step, how);
}

SUITE_CASE("a collection with every kind of feature trains as a plain model does", "[collection]") {
  const int devices = GENERATE(1, 3, 8);
  const bool weighted = GENERATE(false, true);
  CAPTURE(devices, weighted);
  const model_config config = weighted ? every_kind(4) : unweighted(every_kind(4));
  CHECK(rowwise_error(line(devices), config, {.steps = simulated ? 2 : 10, .narrow = weighted}) < 1e-5);
}

SUITE_CASE("a collection fills its columns of a wider matrix, at any alignment and for odd widths", "[collection]") {
  const auto [unit, margin] = GENERATE(std::pair(4, 4), std::pair(4, 1), std::pair(1, 2), std::pair(7, 0));
  CAPTURE(unit, margin);
  CHECK(rowwise_error(line(2), every_kind(unit), {.steps = 2, .margin = margin, .limit = 0.75}) < 1e-5);
  if (!simulated) CHECK(rowwise_error(line(2), unweighted(every_kind(unit)), {.margin = margin}) < 1e-5);
}

SUITE_CASE("the replicas of a collection train as one on a data x model mesh", "[collection]") {
  const auto [shards, replicas] = GENERATE(std::pair(2, 2), std::pair(1, 3), std::pair(3, 2));
  CAPTURE(shards, replicas);
  CHECK(rowwise_error(grid(shards, replicas), every_kind(4), {.steps = 2}) < 1e-5);
  if (!simulated) CHECK(rowwise_error(grid(shards, replicas), unweighted(every_kind(4))) < 1e-5);
}

SUITE_CASE("a collection's rows may travel in many ticks and steps", "[collection]") {
  const int peers = GENERATE(1, 2);
  const trial how{.steps = 2, .options = {.chunk_rows = 3, .peers_per_step = peers}};
  CHECK(rowwise_error(line(4), every_kind(4), how) < 1e-5);
  if (peers == 1) CHECK(rowwise_error(grid(3, 2), every_kind(3), how) < 1e-5);
}

SUITE_CASE("a collection pools rows of every width, long bags and large batches", "[collection]") {
  model_config config;
  const auto add = [&](index_t width, index_t rows, mx::pooling how, index_t longest) {
    const std::string name = "t" + std::to_string(config.tables.size());
    config.tables.push_back({.name = name, .width = width, .rows = rows, .placement = mx::table_placement::sharded});
    config.features.push_back({.table = name, .pooling = how, .length = how == mx::pooling::sequence ? longest : 0});
    config.longest.push_back(longest);
  };
  add(12, 2, mx::pooling::mean, 200);
  add(140, 0, mx::pooling::sum, simulated ? 3 : 100);
  if (simulated) {
    CHECK(rowwise_error(line(2), config, {.steps = 1, .samples = 20}) < 1e-5);
    return;
  }
  for (index_t width = 1; width <= 132; width += width < 20 ? 1 : 7)
    add(width, width % 3 * 50000, width % 5 == 0 ? mx::pooling::sequence : mx::pooling::sum, width % 4 + 1);
  CHECK(rowwise_error(line(3), config, {.steps = 2}) < 1e-5);

  // So large that a CPU streams the result.
  config = {};
  add(200, 7, mx::pooling::sum, 1);
  add(56, 0, mx::pooling::sequence, 12);
  add(3, 7, mx::pooling::mean, 3);
  CHECK(rowwise_error(line(1), config, {.steps = 1, .samples = 1250, .margin = 3}) < 1e-5);
}

SUITE_CASE("a collection of wide rows takes batches with no samples, no ids or no columns", "[collection]") {
  if (simulated) return;  // It is for a CPU's loops over parts of rows, whose arrays are then null.
  model_config config{.tables = {{.name = "wide", .width = 300}},
                      .features = {{.table = "wide", .pooling = mx::pooling::sequence}, {.table = "wide"}},
                      .longest = {0, 0}};
  CHECK(rowwise_error(line(2), config, {.steps = 1}) < 1e-5);
  config.features.pop_back();
  config.longest = {1};
  CHECK(rowwise_error(line(2), config, {.steps = 1, .samples = 260}) < 1e-5);
}

SUITE_CASE("a collection mixes odd and even widths, with hot keys in every tick", "[collection]") {
  // With the odd table last, and a margin that evens the stride, the others' columns stay aligned.
  const auto [odd_first, margin] = GENERATE(std::pair(true, 0), std::pair(false, 4));
  const auto sharded = mx::table_placement::sharded;
  model_config config;
  config.tables = {{.name = "odd", .width = 3, .rows = 4, .placement = sharded},
                   {.name = "wide", .width = 136, .rows = 9, .placement = sharded},
                   {.name = "narrow", .width = 4},
                   {.name = "one", .width = 1, .rows = 2}};
  config.features = {{.table = "wide", .pooling = mx::pooling::sequence},
                     {.table = "narrow", .weighted = true},
                     {.table = "wide", .pooling = mx::pooling::mean},
                     {.table = "one"},
                     {.table = "odd", .pooling = mx::pooling::mean}};
  config.longest = {2, 20, 3, 1, 120};
  if (odd_first) {
    std::ranges::reverse(config.features);
    std::ranges::reverse(config.longest);
    config.features[1].pooling = mx::pooling::sequence;
  }
  const trial how{.steps = 1, .samples = 13, .margin = margin, .options = {.chunk_rows = 2 + 4 * margin}};
  CHECK(rowwise_error(line(2), config, how) < 1e-5);
}

SUITE_CASE("a collection takes tables with many ids beside tables with few", "[collection]") {
  if (simulated) return;  // It is for a CPU's ways with many ids.
  const auto [devices, keys] = GENERATE(std::pair(1, 40000), std::pair(2, 5000), std::pair(3, 30));
  CAPTURE(devices, keys);
  model_config config;
  config.hashed_keys = keys;
  const auto sharded = mx::table_placement::sharded;
  config.tables = {{.name = "few", .width = 4},
                   {.name = "declared", .width = 8, .rows = 900, .placement = sharded},
                   {.name = "shared", .width = 4},
                   {.name = "padded", .width = 6},
                   {.name = "sparse", .width = 3, .rows = 500000, .placement = sharded}};
  config.tables[3].padding_id = -1;
  config.tables[4].padding_id = 7;
  config.features = {{.table = "shared"},
                     {.table = "few"},
                     {.table = "declared"},
                     {.table = "padded", .pooling = mx::pooling::mean},
                     {.table = "shared", .pooling = mx::pooling::mean},
                     {.table = "sparse"}};
  config.longest = {30, 1, 30, 20, 80, 10};
  CHECK(rowwise_error(line(devices), config, {.steps = 1, .samples = 700, .narrow = devices == 3}) < 1e-5);
  config.features[1].weighted = true;  // Then the rows travel.
  if (devices == 2) CHECK(rowwise_error(line(devices), config, {.steps = 1, .samples = 700}) < 1e-5);
}

SUITE_CASE("hashed tables take ids that are row numbers, with or without a rare one that is not", "[collection]") {
  if (simulated) return;  // It is for a CPU's ways with many ids.
  const auto [shards, replicas, negative] = GENERATE(std::tuple(3, 1, 0), std::tuple(2, 2, 0), std::tuple(2, 1, 1));
  CAPTURE(shards, replicas, negative);
  const model_config config{
      .tables = {{.name = "shared", .width = 4},
                 {.name = "padded", .width = 8, .padding_id = -5},
                 {.name = "everywhere", .width = 12, .padding_id = 3, .placement = mx::table_placement::replicated},
                 {.name = "tiny", .width = 5, .rows = 4, .padding_id = 2}},
      .features = {{.table = "shared"},
                   {.table = "padded", .pooling = mx::pooling::mean},
                   {.table = "tiny", .pooling = mx::pooling::mean},
                   {.table = "everywhere"},
                   {.table = "shared"},
                   {.table = "tiny"}},
      .longest = {1, 32, 1, 33, 30, 4},
      .hashed_keys = 3000,
      .negative_keys = negative,
      .key_stride = 1};
  CHECK(rowwise_error(grid(shards, replicas), config, {.steps = 2, .samples = 300, .narrow = shards == 3}) < 1e-5);
}

SUITE_CASE("a collection takes 32-bit keys, 16-bit rows, and an optimiser that counts its steps", "[collection]") {
  const index_t unit = GENERATE(4, 3);
  const model_config config = every_kind(unit);
  const auto step = [](const std::string& /*table*/, int t, doubles& row, const doubles& sum, doubles& state) {
    state.resize(2 * row.size());
    for (std::size_t j = 0; j < row.size(); ++j) {
      const double first = state[2 * j] += 0.1 * (sum[j] - state[2 * j]);
      const double second = state[2 * j + 1] += 0.001 * (sum[j] * sum[j] - state[2 * j + 1]);
      row[j] -= 0.02 * std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t)) * first / (std::sqrt(second) + 1e-3);
    }
  };
  const std::vector optimizers(config.tables.size(), mx::adam{.learning_rate = 0.02, .epsilon = 1e-3});
  // A half's step here is 6e-5, and a wrong count of steps would be off by 5e-3.
  CHECK(error_in_training<std::int32_t, mx::half>(line(2), config, optimizers, step, {}) < 1e-3);
}

}  // namespace test::collections

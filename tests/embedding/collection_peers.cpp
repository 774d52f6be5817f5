// Ten steps of a collection beside PyTorch's and FBGEMM's. make_torch_collection.py has the same model and inputs.

#include <array>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "tables.hpp"
#include "torch_collection.hpp"

namespace test::collection_peers {

constexpr int steps = 10;
constexpr int samples = 11;  // so that two of eight devices have none
constexpr int rows = 7;
constexpr int padding = 6;  // in the odd tables
constexpr int length = 2;
constexpr std::array widths{8, 4, 4, 4};

enum class kind { one, sum, mean, weighted, sequence };

struct feature {
  int table;
  kind is;

  int columns() const { return widths[table] * (is == kind::sequence ? length : 1); }
};

// Feature t reads table t. The last sequence has no fixed length, but the peers give it columns like the other.
constexpr std::array features{feature{0, kind::one},      feature{1, kind::mean},    feature{2, kind::weighted},
                              feature{3, kind::sum},      feature{0, kind::sum},     feature{1, kind::mean},
                              feature{2, kind::weighted}, feature{3, kind::mean},    feature{3, kind::weighted},
                              feature{0, kind::sequence}, feature{3, kind::sequence}};
constexpr int last = features.size() - 1;

inline int mix(std::initializer_list<mx::index_t> parts) {
  mx::index_t value = 1;
  for (const mx::index_t part : parts) value = (value * 31 + part + 7) * (value * 31 + part + 7) % 10007;
  return static_cast<int>(value);
}

inline int ids_in(int step, int f, mx::index_t sample) {
  return features[f].is == kind::one ? 1 : mix({step, f, sample}) % (features[f].is == kind::sequence ? length + 1 : 4);
}

/// Over four rotations, each table is declared and hashed, sharded and replicated.
inline std::vector<mx::table_config> table_list(int rotation) {
  std::vector<mx::table_config> tables(widths.size());
  for (int t = 0; t < std::ssize(tables); ++t) {
    const int form = (t + rotation) % 4;
    tables[t] = {.name = std::to_string(t),
                 .width = widths[t],
                 .rows = form < 2 ? rows : 0,
                 .placement = form % 2 == 0 ? mx::table_placement::sharded : mx::table_placement::replicated};
    if (t % 2 == 1) tables[t].padding_id = padding;
  }
  return tables;
}

inline std::vector<mx::feature_config> feature_list() {
  std::vector<mx::feature_config> list(features.size());
  for (int f = 0; f <= last; ++f) {
    const kind is = features[f].is;
    list[f] = {.table = std::to_string(features[f].table), .weighted = is == kind::weighted};
    if (is == kind::mean) list[f].pooling = mx::pooling::mean;
    if (is == kind::sequence) list[f].pooling = mx::pooling::sequence;
    if (is == kind::sequence && f != last) list[f].length = length;
  }
  return list;
}

inline floats first_rows(int table) {
  floats values;
  for (int row = 0; row < rows; ++row) {
    for (int j = 0; j < widths[table]; ++j) values.push_back(static_cast<float>(mix({table, row, j}) % 33 - 16) / 32);
  }
  return values;
}

struct input {
  key_list ids;
  key_list offsets{0};
  floats weights;
};

/// Odd steps leave rows out.
inline input input_of(int step, mx::interval mine) {
  input made;
  for (int f = 0; f <= last; ++f) {
    for (mx::index_t b = mine.start; b < mine.stop; ++b) {
      for (int i = 0; i < ids_in(step, f, b); ++i) {
        made.ids.push_back(mix({step, f, b, i}) % (step % 2 == 1 ? 3 : rows));
        made.weights.push_back(static_cast<float>(mix({step, f, b, i}) % 9 - 3) / 4);
      }
      made.offsets.push_back(std::ssize(made.ids));
    }
  }
  return made;
}

/// Sample b reads row b of each table.
inline input every_row() {
  input made;
  for (int f = 0; f <= last; ++f) {
    for (int b = 0; b < rows; ++b) {
      made.ids.push_back(b);
      made.weights.push_back(1);
      made.offsets.push_back(std::ssize(made.ids));
    }
  }
  return made;
}

/// What one device got from a step, and the gradients that it gives back. Those depend on the result, so that a wrong
/// element in any step shows in the rows.
struct outputs {
  int step;
  mx::interval mine;
  mx::index_t columns;
  floats pooled;
  floats sequences;

  float gradient(mx::index_t sample, mx::index_t column, float value) const {
    return static_cast<float>(mix({step, sample, column}) % 17 - 8) / 16 + value / 4;
  }

  floats pooled_gradients() const {
    floats made(pooled.size());
    for (mx::index_t i = 0; i < std::ssize(made); ++i)
      made[i] = gradient(mine.start + i / columns, i % columns, pooled[i]);
    return made;
  }

  floats sequence_gradients() const {
    floats made;
    for (mx::index_t b = mine.start; b < mine.stop; ++b) {
      for (int j = 0; j < floats_in_sequence(b); ++j) made.push_back(gradient(b, columns + j, sequences[made.size()]));
    }
    return made;
  }

  /// Of the peers' matrix.
  float element(mx::index_t sample, mx::index_t column) const {
    if (column < columns) return pooled[(sample - mine.start) * columns + column];
    mx::index_t at = column - columns;
    if (at >= floats_in_sequence(sample)) return 0;
    for (mx::index_t b = mine.start; b < sample; ++b) at += floats_in_sequence(b);
    return sequences[at];
  }

  int floats_in_sequence(mx::index_t sample) const { return ids_in(step, last, sample) * widths[features[last].table]; }
};

/// In the order of the script's `readings`, with gaps for the other devices' samples.
using reading_list = std::vector<std::optional<float>>;

inline reading_list readings_of(const outputs& got, const floats& weight_gradients, const floats& trained) {
  const auto is_mine = [&](int sample) { return sample >= got.mine.start && sample < got.mine.stop; };
  reading_list list;
  for (int c = 0; c < got.columns + features[last].columns(); ++c)
    list.push_back(is_mine(c % samples) ? std::optional(got.element(c % samples, c)) : std::nullopt);
  for (int f = 0, id = 0; f <= last; ++f) {
    for (int b = 0; b < samples; ++b) {
      for (int i = 0; i < ids_in(got.step, f, b); ++i, id += is_mine(b) ? 1 : 0) {
        if (features[f].is != kind::weighted) continue;
        list.push_back(is_mine(b) ? std::optional(weight_gradients[id]) : std::nullopt);
      }
    }
  }
  for (int t = 0, first = 0; t < std::ssize(widths); first += widths[t++]) {
    for (int i = 0; i < (t % 2 == 1 ? padding : rows) * widths[t]; ++i)
      list.emplace_back(trained[i / widths[t] * got.columns + first + i % widths[t]]);
  }
  return list;
}

template <class Optimizer>
reading_list train(line_device& device, int rotation, const Optimizer& optimizer) {
  auto layer =
      mx::make_embedding_collection<std::int64_t, float, x>(device, table_list(rotation), feature_list(), optimizer);
  for (int t = 0; t < std::ssize(widths); ++t)
    layer.tables()[t].assign(iota<std::int64_t>(rows), matrix(first_rows(t), rows, widths[t]));
  const auto route = [&](const input& given) {
    return layer.route(mx::to_device(device, given.ids), mx::to_device(device, given.offsets),
                       mx::to_device(device, given.weights));
  };
  outputs got{0, mx::block_interval(samples, mx::axis_size<x>(device), device.id()), layer.columns(), {}, {}};
  floats weight_gradients;
  for (int step = 0; step < steps; ++step) {
    const mx::embedding_batch batch = route(input_of(step, got.mine));
    const auto pooled = mx::empty<float>(device, batch.samples(), layer.columns());
    const auto sequences = mx::empty<float>(device, batch.sequence_floats());
    const auto of_weights = mx::empty<float>(device, batch.ids());
    layer.forward(batch, mx::into(pooled), mx::into(sequences));
    got = {step, got.mine, got.columns, download_rows(device, pooled), download_rows(device, sequences)};
    layer.backward(batch, upload_rows<float>(device, got.pooled_gradients(), batch.samples(), layer.columns()),
                   mx::to_device(device, got.sequence_gradients()), mx::into(of_weights));
    weight_gradients = download_rows(device, of_weights);
  }
  const mx::embedding_batch probe = route(every_row());
  const auto trained = mx::empty<float>(device, rows, layer.columns());
  const auto unused = mx::empty<float>(device, probe.sequence_floats());
  layer.evaluate(probe, mx::into(trained), mx::into(unused));
  return readings_of(got, weight_gradients, download_rows(device, trained));
}

inline void compare(const reading_list& got, const floats& expected) {
  REQUIRE(got.size() == expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    const float value = got[i].value_or(expected[i]);
    CAPTURE(i, value, expected[i]);
    CHECK(std::abs(value - expected[i]) <= 1e-5F);
  }
}

/// The simulator is slow, so there each mesh takes one rotation, counted from `first`.
template <class Optimizer>
void check(const Optimizer& optimizer, const floats& expected, int first) {
  for (const int devices : counts({1, 3, 8})) {
    const auto mesh = line(devices);
    ++first;
    for (int rotation = first; rotation < first + (simulated ? 1 : 4); ++rotation) {
      std::vector<reading_list> got(devices);
      on_each(mesh, [&](line_device& device) { got[device.id()] = train(device, rotation, optimizer); });
      for (const int id : local_ids(mesh)) {
        CAPTURE(Optimizer::name, devices, rotation, id);
        compare(got[id], expected);
      }
    }
  }
}

SUITE_CASE("ten steps of a collection equal PyTorch's, with every pooling and shared tables") {
  check(mx::sgd{.learning_rate = 0.1}, torch_collection::sgd, 0);
  check(mx::adagrad{.learning_rate = 0.1, .initial_accumulator = 0.25}, torch_collection::adagrad, 1);
  check(mx::adam{.learning_rate = 0.1}, torch_collection::adam, 2);
}

SUITE_CASE("ten steps of a collection equal FBGEMM's, with row-wise Adagrad, weight decay and clipping") {
  using rowwise = mx::rowwise_adagrad;
  check(rowwise{.learning_rate = 0.1}, torch_collection::rowwise, 3);
  check(rowwise{.learning_rate = 0.1, .weight_decay = 0.3, .max_gradient = 0.3}, torch_collection::rowwise_l2_clipped,
        0);
  check(rowwise{.learning_rate = 0.1, .weight_decay = 0.3, .decay = mx::decay_mode::decoupled},
        torch_collection::rowwise_decoupled, 1);
}

}  // namespace test::collection_peers

// The sparse half of a DLRM on CPU devices, beside FBGEMM: a configuration's features, looked up into one matrix and
// trained with row-wise Adagrad. It runs with declared rows, as FBGEMM does, and with hashed tables that start empty.
// Times are medians, and include routing. It fails if the checksums differ.
//
//   bench_dlrm CONFIG DEVICES [--no-peers]

#include <cmath>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>

#include "dlrm/workload.hpp"
#include "timing.hpp"

namespace bench::dlrm {
namespace {

namespace mx = meshax;
using figure_map = std::map<std::string, double>;

struct shards : mx::axis<"shards"> {};
using mesh_type = mx::mesh<mx::cpu::platform, shards>;
using device_type = mx::device<mesh_type>;
using matrix = mx::block_of<float, mx::spec<shards, mx::none>, mesh_type>;

// The layer.

using layer = mx::embedding_collection<std::int64_t, float, mesh_type, mx::rowwise_adagrad>;

layer make_layer(device_type& device, const example::model_config& config, const std::vector<slot>& slots,
                 bool hashed) {
  std::vector<mx::table_config> tables;
  std::vector<mx::feature_config> features;
  tables.reserve(config.tables.size());
  features.reserve(slots.size());
  for (const auto& [name, rows, width] : config.tables)
    tables.push_back({.name = name, .width = width, .rows = hashed ? 0 : rows, .options = {.initial_range = 0}});
  for (const slot& each : slots) features.push_back({.table = tables[each.table].name});
  return mx::make_embedding_collection<std::int64_t, float, shards>(
      device, tables, features, mx::rowwise_adagrad{.learning_rate = rate, .epsilon = epsilon});
}

void train(layer& tables, const jagged_ids& input, const matrix& out, const matrix& gradients) {
  const mx::embedding_batch batch = tables.route(input.ids, input.offsets);
  tables.forward(batch, mx::into(out));
  tables.backward(batch, gradients);
}

void evaluate(layer& tables, const jagged_ids& input, const matrix& out) {
  tables.evaluate(tables.route(input.ids, input.offsets), mx::into(out));
}

// The measurements.

/// A batch of `samples` for each device and step, from sample 0 on, with room for the rows and their gradients.
struct inputs {
  inputs(device_type& device, const std::vector<slot>& slots, mx::index_t steps, mx::index_t samples)
      : out(pattern(device, slots, samples)), gradients(pattern(device, slots, samples)) {
    for (mx::index_t step = 0; step < steps; ++step)
      batches.emplace_back(slots, (step * mx::axis_size<shards>(device) + device.id()) * samples, samples);
  }

  static matrix pattern(device_type& device, const std::vector<slot>& slots, mx::index_t samples) {
    mx::index_t columns = 0;
    for (const slot& each : slots) columns += each.width;
    matrix made = mx::empty<float>(device, samples, columns);
    for (mx::index_t b = 0; b < samples; ++b) {
      for (mx::index_t c = 0; c < columns; ++c)
        made.data()[b * columns + c] = gradient_at(device.id() * samples + b, c);
    }
    return made;
  }

  matrix out;
  matrix gradients;
  std::vector<jagged_ids> batches;
};

double milliseconds(const mesh_type& mesh, mx::per_device<layer>& layers, mx::per_device<inputs>& all, bool trains) {
  std::vector<double> times(all[0].batches.size());
  for (std::size_t step = 0; step < times.size(); ++step) {
    times[step] = milliseconds_of(mx::shard_map(mesh, [&](device_type& device) {
      const inputs& mine = all[device];
      trains ? train(layers[device], mine.batches[step], mine.out, mine.gradients)
             : evaluate(layers[device], mine.batches[step], mine.out);
    }));
  }
  return median(times);
}

/// Over the rows of the first samples, all of which device 0 asks for.
double checksum(const mesh_type& mesh, mx::per_device<layer>& layers, const std::vector<slot>& slots) {
  double sum = 0;
  mx::shard_map(mesh, [&](device_type& device) {
    const inputs mine(device, slots, 1, device.id() == 0 ? checksum_samples : 0);
    evaluate(layers[device], mine.batches[0], mine.out);
    for (mx::index_t i = 0; i < mine.out.size(); ++i)
      sum += std::abs(mine.out.data()[i]) * static_cast<double>(1 + i % 7);
  })();
  return sum;
}

figure_map measure(const example::model_config& config, const std::vector<slot>& slots, int devices) {
  const mesh_type mesh = mx::make_mesh<shards>(mx::cpu::devices(devices));
  mx::per_device<inputs> training(mesh, [&](device_type& on) { return inputs(on, slots, train_steps, train_batch); });
  mx::per_device<inputs> serving(
      mesh, [&](device_type& on) { return inputs(on, slots, serving_steps, serving_batch / devices); });
  figure_map figures{{"columns", static_cast<double>(training[0].out.extent(1))},
                     {"ids_a_batch", static_cast<double>(training[0].batches[0].ids.size())}};
  for (const bool hashed : {false, true}) {
    const std::string prefix = hashed ? "hashed_" : "";
    mesh.release_unused_memory();
    mx::per_device<layer> layers(mesh, [&](device_type& on) { return make_layer(on, config, slots, hashed); });
    figures[prefix + "first_epoch_step_ms"] = milliseconds(mesh, layers, training, true);
    figures[prefix + "step_ms"] = milliseconds(mesh, layers, training, true);
    figures[prefix + "forward_ms"] = milliseconds(mesh, layers, training, false);
    figures[prefix + "serving_ms"] = milliseconds(mesh, layers, serving, false);
    figures[prefix + "checksum"] = checksum(mesh, layers, slots);
  }
  for (const std::string name : {"forward", "step"})
    figures[name + "_ms_a_feature"] = figures[name + "_ms"] / static_cast<double>(config.features.size());
  return figures;
}

void compare(const figure_map& figures, int devices) {
  struct target {
    std::string ours, theirs, least;
  };
  for (const target& each : {target{"forward", "forward", "1.3"},
                             {"step", "step", "7"},
                             {"serving", "serving", "2"},
                             {"hashed_forward", "forward", "1"},
                             {"hashed_first_epoch_step", "first_epoch_step", "5"}}) {
    const double speedup = figures.at("fbgemm_" + each.theirs + "_ms") / figures.at(each.ours + "_ms");
    report(each.ours + "_speedup_vs_fbgemm", speedup);
    if (devices == 2)
      verdict(speedup >= std::stod(each.least), each.ours + " at " + each.least + " times FBGEMM's speed");
  }
}

/// As one word for the shell.
std::string in_quotes(const std::string& text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

void run(const std::string& path, int devices, bool with_peer) {
  const example::model_config config = example::config_reader(path).read();
  const std::vector<slot> slots = slots_of(config);
  figure_map figures;
  if (with_peer)
    figures = run_peer(peer_python() + " '" FBGEMM_PEER "' " + in_quotes(path) + " " + std::to_string(devices));
  figures.merge(measure(config, slots, devices));

  for (const auto& [name, value] : figures)
    std::printf("%s %.*g\n", name.c_str(), name.ends_with("_ms") ? 4 : 8, value);
  if (figures.contains("fbgemm_checksum")) compare(figures, devices);
  for (const auto& [name, value] : figures) {
    if (name.ends_with("_checksum") && !(std::abs(value - figures.at("checksum")) <= 1e-5 * value))
      throw std::runtime_error("checksum differs from " + name);
  }
}

}  // namespace
}  // namespace bench::dlrm

int main(int argc, char** argv) try {
  const std::int64_t devices = argc > 2 ? example::parse_integer(argv[2]).value_or(0) : 0;
  if (devices < 1 || devices > 128 || argc > 4 || (argc == 4 && std::string_view(argv[3]) != "--no-peers")) {
    std::fputs("usage: bench_dlrm CONFIG DEVICES [--no-peers], with 1 to 128 devices\n", stderr);
    return 2;
  }
  bench::dlrm::run(argv[1], static_cast<int>(devices), argc == 3);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "bench_dlrm: %s\n", cause.what());
  return 1;
}

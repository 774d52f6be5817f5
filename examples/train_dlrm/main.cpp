// Trains a small DLRM, whose tables and features come from a configuration file, to predict clicks.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "../common/flags.hpp"
#include "progress.hpp"
#include "trainer.hpp"

#ifdef EXAMPLE_HAS_MPI
#include <meshax/mpi.hpp>
#endif

namespace example::click_model {

struct settings {
  int devices = 0;
  std::optional<std::string> config;
  std::optional<std::string> clicks;
  int samples = 0;
  int epochs = 2;
  int batch = 512;
  int report = 200;
  std::optional<std::string> checkpoint;
};

struct data_set {
  model_config config;
  click_log log;
  std::vector<std::int64_t> training{};
  std::vector<std::int64_t> test{};
};

model_config criteo_config() {
  model_config config;
  for (int f = 0; f < 26; ++f) {
    config.tables.push_back({"C" + std::to_string(f + 1), 0, 8});
    config.features.push_back({config.tables.back().name, f});
  }
  return config;
}

data_set load(const settings& chosen) {
  if (chosen.clicks && chosen.samples != 0) throw std::invalid_argument("--samples is only for a run without --clicks");
  const model_config config = chosen.config ? config_reader(*chosen.config).read() : criteo_config();
  data_set data{config, chosen.clicks ? click_reader(*chosen.clicks, config).read()
                                      : synthetic_clicks(config, chosen.samples != 0 ? chosen.samples : 50000)};
  if (data.log.size() < 10) {
    throw std::runtime_error(chosen.clicks.value_or("") + " has " + std::to_string(data.log.size()) +
                             " samples; at least 10 are needed, since every tenth is held out");
  }
  for (std::int64_t i = 0; i < data.log.size(); ++i) (i % 10 == 9 ? data.test : data.training).push_back(i);
  return data;
}

run_facts facts_of(const data_set& data, const settings& chosen) {
  std::string config = std::to_string(data.config.dense);
  const auto add = [&](const std::string& name, std::initializer_list<std::int64_t> numbers) {
    for (const unsigned char c : name) config += ' ' + std::to_string(c);  // since it need not be UTF-8
    for (const std::int64_t number : numbers) config += ',' + std::to_string(number);
  };
  for (const table_line& table : data.config.tables) add(table.name, {table.rows, table.width});
  for (const feature_line& feature : data.config.features)
    add("", {feature.table, static_cast<std::int64_t>(feature.kind), feature.most_ids});
  return {
      {"config", config}, {"batch", std::to_string(chosen.batch)}, {"clicks", std::to_string(data.log.fingerprint())}};
}

/// Only the epoch decides the order, so that a resumed run takes the same batches.
std::vector<std::int64_t> shuffled(std::vector<std::int64_t> samples, mx::index_t epoch) {
  std::mt19937_64 random(epoch);
  for (std::size_t i = samples.size(); i > 1; --i) std::swap(samples[i - 1], samples[random() % i]);
  return samples;
}

std::string auc_text(const data_set& data, const std::vector<float>& logits) {
  const std::optional<double> area = auc(data.log, data.test, logits);
  return area ? std::to_string(*area) : "undefined (the held-out samples all have one label)";
}

double finite_loss(const click_log& log, sample_list samples, const std::vector<float>& logits) {
  const double loss = log_loss(log, samples, logits);
  if (!std::isfinite(loss)) throw std::runtime_error("training diverged");
  return loss;
}

template <class Devices>
void train(const Devices& devices, const data_set& data, const settings& chosen) {
  const auto mesh = mx::make_mesh<shards>(devices);
  const auto say = [&](const std::string& text) {
    if (mesh.first_local() != 0) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
  };
  // mpirun gives its processes a terminal even when its own output goes to a file.
  const bool on_terminal = isatty(STDOUT_FILENO) != 0 && mesh.local_size() == mesh.size();
  dlrm model(mesh, data.config, chosen.batch);
  say(std::to_string(data.training.size()) + " samples to train on and " + std::to_string(data.test.size()) +
      " to test, on " + std::to_string(mesh.size()) + " devices (" + mesh.device_name(mesh.first_local()) + ")\n" +
      model.embeddings[mesh.first_local()].describe());

  std::optional<saved_steps> saves;
  if (chosen.checkpoint) saves.emplace(*chosen.checkpoint, model, facts_of(data, chosen));
  mx::index_t step = saves ? saves->resume(mesh) : 0;
  if (step > 0) say("resumed after step " + std::to_string(step) + '\n');

  const mx::index_t an_epoch = (std::ssize(data.training) + chosen.batch - 1) / chosen.batch;
  const auto heading = [&](mx::index_t done) {
    return "step " + std::to_string(done) + '/' + std::to_string(chosen.epochs * an_epoch);
  };
  for (mx::index_t epoch = step / an_epoch; epoch < chosen.epochs; ++epoch) {
    const std::vector<std::int64_t> order = shuffled(data.training, epoch);
    while (step < (epoch + 1) * an_epoch) {
      const mx::index_t stop = std::min((step / chosen.report + 1) * chosen.report, (epoch + 1) * an_epoch);
      const mx::index_t first = step % an_epoch * chosen.batch;
      const auto samples =
          sample_list(order).subspan(first, std::min((stop - step) * chosen.batch, std::ssize(order) - first));
      const auto start = std::chrono::steady_clock::now();
      const std::vector<float> logits = model.train(data.log, samples, [&](mx::index_t done) {
        if (on_terminal) say(heading(step + done) + '\r');
      });
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      const double loss = finite_loss(data.log, samples, logits);
      step = stop;
      if (saves) saves->save(step);
      say(heading(step) + ": loss " + std::to_string(loss) + ", " +
          std::to_string(std::llround(static_cast<double>(samples.size()) / time.count())) + " samples a second\n");
    }
    if (epoch + 1 == chosen.epochs) break;
    const std::vector<float> logits = model.evaluate(data.log, data.test);
    finite_loss(data.log, data.test, logits);
    say("epoch " + std::to_string(epoch + 1) + ": test AUC " + auc_text(data, logits) + '\n');
  }
  if (saves) saves->finish();
  const std::vector<float> logits = model.evaluate(data.log, data.test);
  say("test_loss " + std::to_string(finite_loss(data.log, data.test, logits)) + '\n');
  say("test_auc " + auc_text(data, logits) + '\n');
}

void run(const settings& chosen) {
  const data_set data = load(chosen);
#ifdef EXAMPLE_HAS_MPI
  // Open MPI sets the first, and MPICH and its relatives the second.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr) {
    const auto processes = mx::mpi::devices();
    if (chosen.devices != 0 && chosen.devices != processes.size()) {
      throw std::invalid_argument("--devices is " + std::to_string(chosen.devices) + ", but there are " +
                                  std::to_string(processes.size()) + " MPI processes, each of which is one device");
    }
    return train(processes, data, chosen);
  }
#endif
  mx::with_devices(chosen.devices, [&](const auto& devices) { train(devices, data, chosen); });
}

constexpr const char* about = R"(Trains a small DLRM to predict clicks, with its tables spread over the devices.
Every tenth sample is held out for the test. Under mpirun, each process is one CPU device.)";

std::vector<flag> flags_for(settings& chosen) {
  return {{"--devices", "N", "how many devices; by default every GPU, or one CPU device a core",
           number_into(chosen.devices, 1, mx::cpu::max_devices)},
          {"--config", "FILE", "tables and features, as in shop.cfg; by default Criteo's 13 numbers and 26 features",
           text_into(chosen.config)},
          {"--clicks", "FILE", "lines of a label, the numbers and each feature's ids, with tabs; by default synthetic",
           text_into(chosen.clicks)},
          {"--samples", "S", "how many synthetic samples (default 50000)", number_into(chosen.samples, 10, 100000000)},
          {"--epochs", "E", "passes over the samples (default 2), counting those that a checkpoint has done",
           number_into(chosen.epochs, 0, 1000000)},
          {"--batch", "B", "samples in a step, on all devices together (default 512)",
           number_into(chosen.batch, 1, 1000000)},
          {"--report", "R", "print the loss every R steps (default 200), and after each epoch",
           number_into(chosen.report, 1, 1000000000)},
          {"--checkpoint", "DIR", "save there at every report, and resume from the latest save",
           text_into(chosen.checkpoint)}};
}

}  // namespace example::click_model

int main(int argc, char** argv) try {
  namespace app = example::click_model;
  app::settings chosen;
  if (example::parse_flags(argc, argv, app::about, app::flags_for(chosen))) app::run(chosen);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "train_dlrm: %s\n", cause.what());
  return 1;
}

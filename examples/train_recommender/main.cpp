// Trains a recommender whose user and item tables are spread over the devices.

#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "../common/flags.hpp"
#include "progress.hpp"
#include "trainer.hpp"

#ifdef EXAMPLE_HAS_MPI
#include <meshax/mpi.hpp>
#endif

namespace example::recommender {

struct settings {
  int devices = 0;
  std::optional<std::string> ratings;
  int epochs = 10;
  std::optional<std::string> checkpoint;
};

struct data_set {
  std::vector<rating> training;
  std::vector<rating> test;
  float mean = 0;
  float deviation = 1;
};

data_set load(const std::optional<std::string>& path) {
  const std::vector<rating> all = path ? ratings_reader(*path).read() : synthetic_ratings();
  if (all.size() < 10) {
    throw std::runtime_error(path.value_or("") + " has " + std::to_string(all.size()) +
                             " ratings; at least 10 are needed, since every tenth is held out");
  }
  data_set data;
  for (std::size_t i = 0; i < all.size(); ++i) (i % 10 == 9 ? data.test : data.training).push_back(all[i]);
  const auto average = [&](const auto& of) {
    double total = 0;
    for (const rating& each : data.training) total += of(double{each.value});
    return static_cast<float>(total / static_cast<double>(data.training.size()));
  };
  data.mean = average([](double value) { return value; });
  const float variance = average([&](double value) { return (value - data.mean) * (value - data.mean); });
  if (variance > 0) data.deviation = std::sqrt(variance);
  return data;
}

template <class Devices>
void train(const Devices& devices, const data_set& data, const settings& chosen) {
  const auto mesh = mx::make_mesh<shards>(devices);
  const bool speaks = mesh.first_local() == 0;
  // mpirun gives its processes a terminal even when its own output goes to a file.
  const bool on_terminal = isatty(STDOUT_FILENO) != 0 && mesh.local_size() == mesh.size();
  trainer model(mesh, data.mean, data.deviation);
  if (speaks) {
    std::printf("%zu ratings to train on and %zu to test, mean %.4f, on %d devices (%s)\n", data.training.size(),
                data.test.size(), data.mean, mesh.size(), mesh.device_name(0).c_str());
  }
  std::optional<saved_progress> progress;
  if (chosen.checkpoint) progress.emplace(*chosen.checkpoint, model, data.training);
  const mx::index_t resumed = progress ? progress->resume(mesh) : 0;
  if (speaks && resumed > 0) std::printf("resumed after epoch %s\n", std::to_string(resumed).c_str());
  for (int epoch = static_cast<int>(std::min<mx::index_t>(resumed, chosen.epochs)) + 1; epoch <= chosen.epochs;
       ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    const double loss = model.train_epoch(data.training, epoch, [&](double done) {
      if (!on_terminal) return;
      std::printf("epoch %d/%d: %3.0f%%\r", epoch, chosen.epochs, 100 * done);
      std::fflush(stdout);
    });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (!std::isfinite(loss)) throw std::runtime_error("training diverged in epoch " + std::to_string(epoch));
    if (progress) progress->save(epoch);
    if (!speaks) continue;
    std::printf("epoch %d/%d: loss %.6f, %.0f ratings a second\n", epoch, chosen.epochs, loss,
                static_cast<double>(data.training.size()) / time.count());
    std::fflush(stdout);
  }
  if (progress) progress->finish();
  const double rmse = model.rmse(data.test);
  if (speaks) std::printf("test_rmse %.6f\n", rmse);
}

void run(const settings& chosen) {
  const data_set data = load(chosen.ratings);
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

constexpr const char* about = R"(Trains a recommender whose user and item tables are spread over the devices.
Every tenth rating is held out for the test. Under mpirun, each process is one CPU device.)";

std::vector<flag> flags_for(settings& chosen) {
  return {{"--devices", "N", "how many devices; by default every GPU, or one CPU device a core",
           number_into(chosen.devices, 1, mx::cpu::max_devices)},
          {"--ratings", "FILE", "a MovieLens ratings.csv; by default synthetic ratings", text_into(chosen.ratings)},
          {"--epochs", "E", "passes over the ratings (default 10), counting those that a checkpoint has done",
           number_into(chosen.epochs, 0, 1000000)},
          {"--checkpoint", "DIR", "save there after every epoch, and resume from the latest save",
           text_into(chosen.checkpoint)}};
}

}  // namespace example::recommender

int main(int argc, char** argv) try {
  namespace app = example::recommender;
  app::settings chosen;
  if (example::parse_flags(argc, argv, app::about, app::flags_for(chosen))) app::run(chosen);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "train_recommender: %s\n", cause.what());
  return 1;
}

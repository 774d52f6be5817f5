// Save a run's state in the background, and resume it on a mesh of another shape. The replicas of a block share the
// writing, and no element crosses between devices.

#include <filesystem>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <meshax/checkpoint.hpp>
#include <meshax/meshax.hpp>

namespace mx = meshax;

struct data : mx::axis<"data"> {};
struct model : mx::axis<"model"> {};

struct increment {
  MESHAX_HOST_DEVICE float operator()(float weight) const { return weight + 1; }
};

bool run(const auto& devices, const std::filesystem::path& folder) {
  mx::host_array<float, 2> host(10, 64);
  for (int n = 0; n < host.size(); ++n) host.data()[n] = static_cast<float>(n);
  const auto train = mx::vmap(mx::vmap(increment{}));

  // Two blocks of rows, each with two replicas.
  const auto mesh = mx::make_mesh<data, model>(devices, {2, 2});
  auto weights = mx::shard<mx::spec<model, mx::none>>(mesh, host);

  // [save]
  const mx::checkpoint_items state{{"weights", weights}};
  const mx::checkpoint_series series(folder, {.keep = 2});
  const mx::save_options options{.replicas = {.min_slice_bytes = 0}};  // By default, only large blocks are shared out.
  mx::pending_save saving;
  for (int step = 1; step <= 3; ++step) {
    train(weights, mx::into(weights));                 // safe while the previous step is being written
    saving.wait();                                     // throws if the previous save failed
    saving = series.save_async(step, state, options);  // blocks only for the copy to host memory
  }
  saving.wait();
  // [save]

  // Every device wrote a quarter of each of the three checkpoints.
  bool shared = true;
  for (int id = 0; id < mesh.size(); ++id) {
    std::cout << "device " << id << " saved " << mesh.traffic_of(id).bytes_to_host << " bytes\n";
    shared = shared && mesh.traffic_of(id).bytes_to_host == 3 * host.size() * sizeof(float) / 4;
  }

  // [restore]
  // A checkpoint holds arrays, not devices: any mesh and any spec can read it. So can zarr-python and Orbax.
  const auto line = mx::make_mesh<data>(devices);
  const std::optional<mx::checkpoint> latest = series.latest(line);  // the same one in every process
  if (!latest) return false;
  const auto resumed = mx::restore<float, mx::spec<data, mx::none>>(line, *latest, "weights");
  // [restore]
  std::cout << mx::visualize_array_sharding(weights) << mx::visualize_array_sharding(resumed)
            << "bytes moved: " << mesh.bytes_moved() << '\n';

  for (float& weight : host) weight += 3;
  return mx::to_host(resumed) == host && shared && series.steps() == std::vector<mx::index_t>{2, 3} &&
         mesh.bytes_moved() == 0;
}

int main() {
  const auto folder = std::filesystem::temp_directory_path() / ("meshax-" + std::to_string(std::random_device{}()));
  const bool correct = mx::with_devices(4, [&](const auto& devices) { return run(devices, folder); });
  std::filesystem::remove_all(folder);
  std::cout << (correct ? "correct\n" : "WRONG\n");
  return correct ? 0 : 1;
}

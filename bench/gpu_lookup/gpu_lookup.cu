// ring_lookup on GPUs, beside a device-to-device copy of its output. Each device has a fresh batch of Zipf(1.05) ids
// out of 16 times as many keys, and rows are 64 floats in a hash table.
//
//   bench_gpu_lookup [IDS_A_DEVICE]

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include <meshax/gpu.hpp>
#include <meshax/meshax.hpp>

#include "timing.hpp"

namespace mx = meshax;

namespace gpu_lookup {

struct x : mx::axis<"x"> {};
using key = std::int64_t;
using line = mx::mesh<mx::gpu::platform, x>;
using ragged_ids = mx::spec<mx::ragged<x>>;
using ragged_rows = mx::spec<mx::ragged<x>, mx::none>;

constexpr mx::index_t width = 64;
constexpr mx::index_t keys_an_id = 16;
constexpr int warm_batches = 3;
constexpr int timed_batches = 15;

struct alignas(16) slot {
  key held = -1;
  mx::index_t row = 0;
};

MESHAX_HOST_DEVICE constexpr mx::index_t home_of(key k, mx::index_t slots) {
  return static_cast<mx::index_t>(static_cast<std::uint64_t>(k) * 0x9e3779b97f4a7c15ULL >> 32) & (slots - 1);
}

constexpr float cell(key k, mx::index_t column) { return static_cast<float>(k % 1000003 + column); }

/// A warp probes for one key, and copies its row.
struct find_row {
  const slot* slots;
  mx::index_t slot_count;
  const float* rows;

  template <class Group, class Row>
  MESHAX_DEVICE void operator()(Group group, key k, Row out) const {
    mx::index_t i = home_of(k, slot_count);
    while (slots[i].held != k && slots[i].held >= 0) i = (i + 1) & (slot_count - 1);
    const float* row = rows + slots[i].row * width;
    for (mx::index_t j = group.rank(); j < width; j += group.size()) out(j) = row[j];
  }
};

auto make_table(mx::device<line>& device, mx::index_t keys) {
  const int devices = mx::axis_size<x>(device);
  const mx::index_t mine = (keys + devices - 1) / devices;
  std::vector<slot> slots(std::bit_ceil(static_cast<std::size_t>(2 * mine)));
  std::vector<float> rows(mine * width);
  for (mx::index_t row = 0; row < mine; ++row) {
    const key k = row * devices + device.id();
    mx::index_t i = home_of(k, std::ssize(slots));
    while (slots[i].held >= 0) i = (i + 1) & (std::ssize(slots) - 1);
    slots[i] = {k, row};
    for (mx::index_t j = 0; j < width; ++j) rows[row * width + j] = cell(k, j);
  }
  return std::pair{mx::to_device(device, slots), mx::to_device(device, rows)};
}

class zipf_ids {
 public:
  explicit zipf_ids(mx::index_t keys) : cumulative_(keys) {
    double sum = 0;
    for (mx::index_t k = 0; k < keys; ++k) cumulative_[k] = sum += std::pow(static_cast<double>(k + 1), -1.05);
  }

  std::vector<key> draw(mx::index_t count) {
    std::uniform_real_distribution<double> uniform(0, cumulative_.back());
    std::vector<key> ids(count);
    for (key& id : ids) {
      const key rank = std::ranges::lower_bound(cumulative_, uniform(random_)) - cumulative_.begin();
      id = rank * 2654435761 % std::ssize(cumulative_);
    }
    return ids;
  }

 private:
  std::vector<double> cumulative_;
  std::mt19937_64 random_{1};
};

void check_rows(const std::vector<key>& ids, const std::vector<float>& rows) {
  for (mx::index_t i = 0; i < std::ssize(ids) * width; ++i) {
    if (rows[i] != cell(ids[i / width], i % width))
      throw mx::error("wrong row for id " + std::to_string(ids[i / width]));
  }
}

/// Both times run from an idle mesh to an idle mesh, on the host's clock.
void measure(const std::string& name, const line& mesh, mx::index_t count, const mx::ring_options& options = {}) {
  const mx::index_t total = count * mesh.size();
  const auto tables = mx::per_device(mesh, [&](auto& device) { return make_table(device, count * keys_an_id); });
  auto rings = mx::per_device(mesh, [&](auto& device) { return mx::make_ring<key, float, x>(device, width, options); });
  auto rows = mx::empty<float, ragged_rows>(mesh, {total, width});
  auto copied = mx::empty<float, ragged_rows>(mesh, {total, width});
  const auto look_up = mx::shard_map([&](auto& device, auto ids, auto out) {
    const auto& [slots, values] = tables[device];
    mx::ring_lookup(rings[device], ids, mx::cooperative(find_row{slots.data(), slots.extent(0), values.data()}),
                    mx::into(out));
    device.synchronize();
  });
  const auto copy = mx::shard_map([](auto& device, auto from, auto to) {
    mx::copy(from, mx::into(to));
    device.synchronize();
  });

  zipf_ids source(count * keys_an_id);
  std::vector<key> ids;
  std::vector<double> lookup_ms;
  std::vector<double> copy_ms;
  for (int batch = -warm_batches; batch < timed_batches; ++batch) {
    ids = source.draw(total);
    const auto sharded = mx::shard<ragged_ids>(mesh, ids);
    const double lookup_time = bench::milliseconds_of([&] { look_up(sharded, mx::into(rows)); });
    const double copy_time = bench::milliseconds_of([&] { copy(rows, mx::into(copied)); });
    if (batch < 0) continue;
    lookup_ms.push_back(lookup_time);
    copy_ms.push_back(copy_time);
  }
  check_rows(ids, mx::to_host(copied).to_vector());
  bench::report(name + "_lookup_ms", bench::median(lookup_ms));
  bench::report(name + "_copy_ms", bench::median(copy_ms));
  bench::report(name + "_lookup_vs_copy", bench::median(lookup_ms) / bench::median(copy_ms));
}

void run(mx::index_t count) {
  const int gpus = mx::gpu::count();
  const line one = mx::make_mesh<x>(mx::gpu::devices(1));
  std::printf("# %s; %d visible; %s ids a device\n", one.device_name(0).c_str(), gpus, std::to_string(count).c_str());
  measure("one_gpu", one, count);
  measure("four_logical", mx::make_mesh<x>(mx::gpu::logical_devices(4)), count);
  if (gpus == 1) return;
  const line all = mx::make_mesh<x>(mx::gpu::devices());
  measure("all_gpus", all, count);
  measure("all_gpus_one_peer", all, count, {.peers_per_step = 1});
}

}  // namespace gpu_lookup

int main(int argc, char** argv) try {
  const mx::index_t count = argc > 1 ? std::atoll(argv[1]) : mx::index_t{1} << 18;
  if (argc > 2 || count < 1 || count > mx::index_t{1} << 24) {
    std::fputs("usage: bench_gpu_lookup [IDS_A_DEVICE, from 1 to 16777216]\n", stderr);
    return 2;
  }
  if (mx::gpu::count() == 0) {
    std::puts("skipped: this needs a GPU");
    return 77;
  }
  gpu_lookup::run(count);
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}

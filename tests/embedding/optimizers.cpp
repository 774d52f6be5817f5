#include <algorithm>
#include <cmath>

#include "tables.hpp"
#include "torch_rows.hpp"

namespace test::optimizers {

constexpr int keys = 6;
constexpr int batch = 8;

/// The inputs of make_torch_rows.py, in the first `width` columns; a wider row repeats three of them. The devices take
/// turns at the ids.
template <class T, class Optimizer>
void check_ten_steps(int devices, int width, const Optimizer& optimizer, const floats& expected, float tolerance) {
  const int period = width <= 4 ? 4 : 3;
  std::vector<floats> rows(devices);
  const auto mesh = line(devices);
  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, T, x>(device, width);
    auto table = make_table<T>(device, width, {}, optimizer);
    for (int key = device.id(); key < keys; key += devices)
      assign(device, table, {key}, [&] {
        floats row;
        for (int j = 0; j < width; ++j) row.push_back(static_cast<float>(4 * key + j % period) / 16 - 0.5F);
        return row;
      }());
    for (int step = 0; step < 10; ++step) {
      key_list ids;
      floats gradients;
      for (int i = device.id(); i < batch; i += devices) {
        ids.push_back((step * step + i * (step % 3)) % keys);
        for (int j = 0; j < width; ++j)
          gradients.push_back(static_cast<float>((7 * step + 3 * i + 5 * (j % period)) % 13 - 6) / 8);
      }
      mx::ring_push(ring, mx::to_device(device, ids), upload_rows<T>(device, gradients, std::ssize(ids), width),
                    table.updater());
    }
    rows[device.id()] =
        download_rows(device, mx::ring_lookup(ring, mx::to_device(device, iota<std::int64_t>(keys)), table.finder()));
  });
  CAPTURE(Optimizer::name, devices, width);
  for (int i = 0; i < keys * width; ++i)
    CHECK(std::abs(rows[mesh.first_local()][i] - expected[i / width * 4 + i % width % period]) <= tolerance);
}

constexpr mx::adagrad adagrad{.learning_rate = 0.1, .initial_accumulator = 0.25};

// On three devices, some have no key in some steps, and Adam must count those steps too.
SUITE_CASE("ten steps of each optimiser agree with PyTorch's sparse ones") {
  for (const auto& [devices, width] :
       {std::pair{1, 4}, std::pair{3, 4}, std::pair{2, 3}, std::pair{1, 1420}, std::pair{1, 355}}) {
    check_ten_steps<float>(devices, width, mx::sgd{0.1}, torch_rows::sgd, 1e-5F);
    check_ten_steps<float>(devices, width, adagrad, torch_rows::adagrad, 1e-5F);
    check_ten_steps<float>(devices, width, mx::adam{0.1}, torch_rows::adam, 1e-5F);
  }
}

// The ten steps round an element below 1 up or down, by less than half a unit in its last place on average.
SUITE_CASE("16-bit rows and gradients follow float ones to their precision") {
  check_ten_steps<mx::half>(2, 4, adagrad, torch_rows::adagrad, 10.0F / 4096);
  check_ten_steps<mx::bfloat16>(2, 3, adagrad, torch_rows::adagrad, 10.0F / 512);
}

}  // namespace test::optimizers

#include <algorithm>
#include <cmath>

#include "own_optimizer.hpp"
#include "tables.hpp"
#include "torch_rows.hpp"

namespace test::optimizers {

constexpr int keys = 6;
constexpr int batch = 8;

/// How gradients reach the table.
enum class path { push, push_with_repeats, update };

/// The inputs of make_torch_rows.py, in the first `width` columns; a wider row repeats three of them. The devices take
/// turns at the ids.
template <class T, class Optimizer>
void check_ten_steps(int devices, int width, const Optimizer& optimizer, const floats& expected, float tolerance,
                     path way = path::push) {
  const int period = width <= 4 ? 4 : 3;
  std::vector<floats> rows(devices);
  const auto mesh = line(devices);
  on_each(mesh, [&](line_device& device) {
    auto ring = mx::make_ring<std::int64_t, T, x>(device, width, {.deduplicate = way != path::push_with_repeats});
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
      if (way == path::update) {
        update(device, table, ids, gradients);
        continue;
      }
      mx::ring_push(ring, mx::to_device(device, ids), upload_rows<T>(device, gradients, std::ssize(ids), width),
                    table.updater());
    }
    rows[device.id()] =
        download_rows(device, mx::ring_lookup(ring, mx::to_device(device, iota<std::int64_t>(keys)), table.finder()));
  });
  CAPTURE(Optimizer::name, devices, width, way);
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

/// For results that hold for any width that is a multiple of 3. A team's lanes are then too many for a row, or too few.
template <class Optimizer>
void check_every_path(const Optimizer& optimizer, const floats& expected) {
  check_ten_steps<float>(1, 12, optimizer, expected, 1e-5F);
  check_ten_steps<float>(3, 132, optimizer, expected, 1e-5F);
  check_ten_steps<float>(2, 39, optimizer, expected, 1e-5F, path::push_with_repeats);
  check_ten_steps<float>(1, 12, optimizer, expected, 1e-5F, path::update);
}

SUITE_CASE("row-wise Adagrad, with its weight decay and clipping, agrees with FBGEMM") {
  using rowwise = mx::rowwise_adagrad;
  check_every_path(rowwise{.learning_rate = 0.1}, torch_rows::rowwise);
  check_every_path(rowwise{.learning_rate = 0.1, .weight_decay = 0.3, .max_gradient = 0.375}, torch_rows::rowwise_l2);
  check_ten_steps<float>(2, 12, rowwise{.learning_rate = 0.1, .weight_decay = 0.3, .decay = mx::decay_mode::decoupled},
                         torch_rows::rowwise_decoupled, 1e-5F);
  check_every_path(mx::sgd{.learning_rate = 0.1, .max_gradient = 0.375}, torch_rows::sgd_clipped);
}

SUITE_CASE("weight decay and a bound on the summed gradient agree with PyTorch's") {
  const auto check = [](auto optimizer, const floats& expected) {
    optimizer.learning_rate = 0.1;
    optimizer.weight_decay = 0.3;
    optimizer.max_summed_gradient = 0.6;
    check_ten_steps<float>(3, 12, optimizer, expected, 1e-5F);
    check_ten_steps<float>(1, 3, optimizer, expected, 1e-5F, path::update);
  };
  check(mx::sgd{}, torch_rows::sgd_l2);
  check(mx::adagrad{}, torch_rows::adagrad_l2);
  check(mx::adam{}, torch_rows::adam_decoupled);
  check(mx::adam{.decay = mx::decay_mode::l2}, torch_rows::adam_l2);
}

SUITE_CASE("a caller's optimiser has state for each element and for the row") {
  static_assert(mx::sparse_optimizer<partial_adam> && !mx::sparse_optimizer<partial_adam::step_rule>);
  check_every_path(partial_adam{}, torch_rows::partial_adam);
}

SUITE_CASE("a row's own state comes last, and wrong settings are named", "[one-process]") {
  on_each(line(1), [](line_device& device) {
    auto table = make_table(device, 4, {}, partial_adam{});
    update(device, table, {7}, {1, 1, -1, 3});
    const auto state = mx::empty<float>(device, 1, table.state_width());
    table.export_entries(0, mx::into(mx::empty<std::int64_t>(device, 1)), mx::into(mx::empty<float>(device, 1, 4)),
                         mx::into(state));
    CHECK(download_rows(device, state) == floats{0.5625F, 0.5625F, -0.4375F, 1.5625F, 0.84375F});

    const auto make = [&](const mx::rowwise_adagrad& settings) { make_table(device, 4, {}, settings); };
    CHECK_ERROR(make({.weight_decay = -1}), "rowwise_adagrad::weight_decay is -1");
    CHECK_ERROR(make({.max_gradient = 0}), "rowwise_adagrad::max_gradient is 0");
    CHECK_ERROR(make({.max_summed_gradient = std::nan("")}), "max_summed_gradient is");
  });
}

// The ten steps round an element below 1 up or down, by less than half a unit in its last place on average.
SUITE_CASE("16-bit rows and gradients follow float ones to their precision") {
  check_ten_steps<mx::half>(2, 4, adagrad, torch_rows::adagrad, 10.0F / 4096);
  check_ten_steps<mx::bfloat16>(2, 3, adagrad, torch_rows::adagrad, 10.0F / 512);
}

}  // namespace test::optimizers

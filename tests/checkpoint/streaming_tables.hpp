#pragma once

// Tables that a stream of keys runs through, and all that they hold.

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <random>

#include "embedding/tables.hpp"
#include "folder.hpp"

namespace test::streaming {

/// Equal tables behave alike from then on.
struct table_image {
  std::map<std::int64_t, std::string> records;  // rows and state
  std::map<std::int64_t, std::string> uses;
  std::vector<std::uint64_t> clocks;
  std::string cells;

  bool operator==(const table_image&) const = default;
};

template <class Table>
table_image image_of(Table& table) {
  namespace detail = mx::detail;
  auto& state = detail::access::state(table);
  const auto fetch = [&](const std::byte* from, std::size_t bytes) {
    std::string text(bytes, 0);
    if (bytes != 0) state.device().download(detail::as_bytes(text.data()), from, bytes);
    return text;
  };
  constexpr std::size_t element = sizeof(typename Table::value_type);
  const auto layout = detail::record_layout::of(table.width(), element, table.state_width());
  const mx::index_t use_bytes = state.limits().use_bytes;
  table_image image;
  for (const auto& run : state.entries().runs({0, table.size()})) {
    const mx::index_t count = run.entries.size();
    const std::string keys = fetch(run.columns[detail::key_column], 8 * count);
    const std::string records = fetch(run.columns[detail::record_column], layout.bytes * count);
    const std::string uses = fetch(run.columns[detail::use_column], use_bytes * count);
    for (mx::index_t i = 0; i < count; ++i) {
      const auto key = detail::load_bytes<std::int64_t>(detail::as_bytes(&keys[8 * i]));
      image.records[key] = records.substr(i * layout.bytes, table.width() * element) +
                           records.substr(i * layout.bytes + layout.state_offset, 4 * table.state_width());
      image.uses[key] = uses.substr(i * use_bytes, use_bytes);
    }
  }
  const auto clocks = std::bit_cast<std::array<std::uint64_t, 8>>(state.order().clocks);
  if (use_bytes != 0) image.clocks.assign(clocks.begin(), clocks.end());
  image.clocks.insert(image.clocks.end(), {state.admission().clock.arrivals, state.admission().clock.looked_up,
                                           static_cast<std::uint64_t>(table.steps())});
  image.cells = fetch(state.admission().cells().data(), state.admission().cells().bytes());
  return image;
}

template <class T = mx::half, class Optimizer = mx::adam>
struct job {
  struct model {
    mx::embedding_table<std::int64_t, T, platform, Optimizer> table;
    mx::ring<std::int64_t, T, platform> ring;
  };

  explicit job(const line_mesh& on, const mx::table_options& options = {}, mx::index_t width = 1)
      : job(on, std::vector(on.size(), options), width) {}

  job(const line_mesh& on, const std::vector<mx::table_options>& options, mx::index_t width)
      : mesh(on), models(on, [&](line_device& device) {
          return model{make_table<T>(device, width, options[device.id()], Optimizer{}),
                       mx::make_ring<std::int64_t, T, x>(device, width)};
        }) {}

  mx::checkpoint_item item(const std::string& name = "t") { return {name, models, &model::table, &model::ring}; }
  mx::checkpoint_items items() { return {item()}; }

  /// Calls `body(device, table, own)` with those of the keys that each device owns.
  template <class Body>
  void with_own(const key_list& keys, const Body& body) {
    on_each(mesh, [&](line_device& device) {
      key_list own = keys;
      std::erase_if(own, [&](std::int64_t key) { return mx::modulo_partitioner{}(key, mesh.size()) != device.id(); });
      body(device, models[device].table, own);
    });
  }

  void step(const key_list& keys, float gradient = 1) {
    with_own(keys, [&](line_device& device, auto& table, const key_list& own) {
      insert(device, table, own);
      update(device, table, own, floats(own.size() * table.width(), gradient));
    });
  }

  /// Step `number` of a stream whose keys drift. It also looks some up that it does not train.
  void stream(mx::index_t number, int batch = 24) {
    std::mt19937_64 random(number);
    const std::int64_t count = std::int64_t{batch} * mesh.size();
    const auto draw = [&](std::int64_t keys) {
      key_list drawn(keys);
      for (std::int64_t& key : drawn) key = number * count / 2 + static_cast<std::int64_t>(random() % (3 * count));
      std::ranges::sort(drawn);
      drawn.erase(std::ranges::unique(drawn).begin(), drawn.end());
      return drawn;
    };
    step(draw(count), static_cast<float>(number % 3 + 1));
    with_own(draw(count / 2),
             [](line_device& device, auto& table, const key_list& own) { insert(device, table, own); });
  }

  void erase(const key_list& keys) {
    with_own(keys,
             [](line_device& device, auto& table, const key_list& own) { table.erase(mx::to_device(device, own)); });
  }

  /// Empty for other processes' devices.
  std::vector<table_image> images() {
    std::vector<table_image> all(mesh.size());
    on_each(mesh, [&](line_device& device) { all[device.id()] = image_of(models[device].table); });
    return all;
  }

  /// Whether its tables equal those that a restore gives.
  bool equals(const mx::checkpoint& saved, const std::string& name = "t") {
    const auto& table = models[mesh.first_local()].table;
    job restored(mesh, table.options(), table.width());
    mx::restore(saved, {restored.item(name)});
    return restored.images() == images();
  }

  line_mesh mesh;
  mx::per_device<model> models;
};

/// The step that a step of the series builds on, or -1.
inline mx::index_t base_of(const mx::checkpoint_series& run, mx::index_t step) {
  return mx::checkpoint(run.path_of(step)).base_step().value_or(-1);
}

}  // namespace test::streaming

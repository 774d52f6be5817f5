#include "folder.hpp"

namespace followed_items {

using namespace test;
using array = mx::sharded_array<float, by_rows, line_mesh>;

std::vector<float> filled(int value) { return std::vector<float>(6, static_cast<float>(value)); }
array array_of(const line_mesh& mesh, int value) { return mx::shard<by_rows>(mesh, matrix(filled(value), 3, 2)); }

SUITE_CASE("items follow the arrays of a vector that grows") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  std::vector<array> layers;
  mx::checkpoint_items state;
  for (int i = 0; i < 5; ++i) {
    layers.shrink_to_fit();
    state.emplace_back(std::to_string(i), layers.emplace_back(array_of(mesh, i)));
  }
  mx::save_checkpoint(dir / "saved", 0, state);
  for (array& layer : layers) layer = array_of(mesh, -1);
  layers.reserve(100);
  mx::restore(mx::checkpoint(dir / "saved"), state);
  for (int i = 0; i < 5; ++i) CHECK(values_of(layers[i]) == filled(i));

  layers.pop_back();
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "again", 0, state); }), "\"4\" has been destroyed");
  check_mentions(own_message([&] { mx::restore(mx::checkpoint(dir / "saved"), state); }), "\"4\" has been destroyed");
}

SUITE_CASE("an item stays with a variable that is swapped or assigned") {
  const auto mesh = line(count(2));
  const folder dir(mesh);
  std::optional<array> current = array_of(mesh, 1);
  array next = array_of(mesh, 2);
  const mx::checkpoint_items state{{"w", *current}};
  std::swap(*current, next);
  mx::save_checkpoint(dir / "saved", 0, state);
  CHECK(values_of(mx::restore<float, by_rows>(mesh, mx::checkpoint(dir / "saved"), "w")) == filled(2));

  const array old = std::move(*current);
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "again", 0, state); }), "moved from");
  *current = array_of(mesh, 3);
  current.reset();
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "again", 0, state); }), "\"w\" has been destroyed");
}

SUITE_CASE("items follow the tables and rings of vectors that grow") {
  using table = mx::embedding_table<std::int64_t, float, platform, mx::adagrad>;
  using ring = mx::ring<std::int64_t, float, platform>;
  const auto mesh = line(count(2));
  const folder dir(mesh);
  std::vector<mx::per_device<table>> tables;
  std::vector<mx::per_device<ring>> rings;
  mx::checkpoint_items state;
  for (int i = 0; i < 2; ++i) {
    tables.emplace_back(
        mesh, [](auto& device) { return mx::make_embedding_table<std::int64_t, float>(device, 2, mx::adagrad{}); });
    rings.emplace_back(mesh, [](auto& device) { return mx::make_ring<std::int64_t, float, x>(device, 2); });
    state.emplace_back(std::to_string(i), tables.back(), rings.back());
    for (const int id : local_ids(mesh)) tables.back()[id].set_steps(7 + i);
  }
  mx::save_checkpoint(dir / "saved", 0, state);
  tables.reserve(100);
  rings.reserve(100);
  for (const int id : local_ids(mesh)) tables[0][id].set_steps(0);
  mx::restore(mx::checkpoint(dir / "saved"), state);
  for (int i = 0; i < 2; ++i) CHECK(tables[i][mesh.first_local()].steps() == 7 + i);

  rings.pop_back();
  check_mentions(own_message([&] { mx::save_checkpoint(dir / "again", 0, state); }), "\"1\" have been destroyed");
}

}  // namespace followed_items

#pragma once

#include "checkpoint/folder.hpp"

namespace test {

/// All the processes, a folder that they share, and an array.
struct job {
  explicit job(const mx::device_options& options = {}) : mesh(line(count(2), options)) { REQUIRE(!mesh_is_local()); }

  bool mesh_is_local() const { return mesh.local_size() == mesh.size(); }
  bool first() const { return mesh.first_local() == 0; }
  bool last() const { return mesh.first_local() == mesh.size() - 1; }
  void barrier() const {
    dir.alone([] {});
  }

  /// What a job of this process alone does.
  void save_alone(const fs::path& path, mx::index_t step) const {
    const auto own = mx::shard<by_rows>(mx::make_mesh<x>(mx::cpu::devices(1)), matrix(values, 12, 100));
    mx::save_checkpoint(path, step, {{"w", own}});
  }

  line_mesh mesh;
  folder dir{mesh};
  std::vector<float> values = iota<float>(1200);
  mx::sharded_array<float, by_rows, line_mesh> array = mx::shard<by_rows>(mesh, matrix(values, 12, 100));
  mx::checkpoint_items items{{"w", array}};
};

inline mx::index_t step_of(const std::optional<mx::checkpoint>& found) {
  return found ? found->step().value_or(-1) : -1;
}

}  // namespace test

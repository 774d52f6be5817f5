#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "specs.hpp"

namespace test::reshard {

using any_block = mx::block_of<const int, mx::spec<x, y>, grid_mesh>;

/// What each device holds, and the boxes that it should hold.
struct snapshot {
  std::vector<std::array<mx::interval, 2>> boxes;
  std::vector<int> values;
};

template <class Array>
snapshot snapshot_of(const Array& array) {
  snapshot taken;
  for (int id = 0; id < array.mesh().size(); ++id) taken.boxes.push_back({array.held_by(id, 0), array.held_by(id, 1)});
  const auto flatten = [](mx::device<grid_mesh>& /*device*/, const any_block& in) { return in.reshaped(in.size()); };
  taken.values = values_of(mx::shard_map<mx::spec<mx::ragged<xy>>>(flatten)(array));
  return taken;
}

/// Every replica has the right elements of 0, 1, 2..., and exactly the elements that a device lacked have moved.
void check_move(const snapshot& before, const snapshot& after, mx::index_t columns, std::uint64_t moved) {
  const auto inside = [](mx::index_t i, mx::interval range) { return range.start <= i && i < range.stop; };
  std::vector<int> expected;
  std::uint64_t lacked = 0;
  for (std::size_t id = 0; id < after.boxes.size(); ++id) {
    for (mx::index_t i = after.boxes[id][0].start; i < after.boxes[id][0].stop; ++i) {
      for (mx::index_t j = after.boxes[id][1].start; j < after.boxes[id][1].stop; ++j) {
        expected.push_back(static_cast<int>(i * columns + j));
        if (!inside(i, before.boxes[id][0]) || !inside(j, before.boxes[id][1])) lacked += sizeof(int);
      }
    }
  }
  CHECK(after.values == expected);
  CHECK(moved == lacked);
}

SUITE_CASE("every pair of specs reshards, moving the least bytes") {
  const auto mesh = grid(2, under_mpi() && count(6) < 6 ? 2 : 3);
  int pairs = 0;
  for (const std::array<int, 2> shape : {std::array{12, 12}, {7, 5}, {1, 4}}) {
    for_each_spec([&](auto from, const char* from_name) {
      const auto source =
          mx::shard<decltype(from)>(mesh, matrix(iota<int>(mx::index_t{shape[0]} * shape[1]), shape[0], shape[1]));
      const snapshot before = snapshot_of(source);
      CAPTURE(shape[0], from_name);
      for_each_spec([&](auto to, const char* /*name*/) {
        const std::uint64_t start = mesh.bytes_moved();
        const auto target = mx::reshard<decltype(to)>(source);
        const std::uint64_t moved = total(mesh, mesh.bytes_moved() - start);
        check_move(before, snapshot_of(target), shape[1], moved);
        ++pairs;
      });
    });
  }
  CHECK(pairs == 3 * 121);
}

SUITE_CASE("ragged arrays reshard, and so do arrays between meshes") {
  const auto mesh = grid(2, 3);
  const auto source =
      mx::shard<mx::spec<mx::ragged<y>, mx::none>>(mesh, matrix(iota<int>(35), 7, 5), std::vector{6, 0, 1});
  const snapshot before = snapshot_of(source);
  std::uint64_t start = 0;
  const auto check = [&](const auto& target) {
    const std::uint64_t moved = total(mesh, mesh.bytes_moved() - start);
    check_move(before, snapshot_of(target), 5, moved);
    start = mesh.bytes_moved();
    return target.held_by(1, 0);
  };
  start = mesh.bytes_moved();
  CHECK(check(mx::reshard<mx::spec<y, mx::none>>(source)) == mx::interval{3, 6});
  CHECK(check(mx::reshard<mx::spec<mx::ragged<y>, x>>(source)) == mx::interval{6, 6});
  CHECK(check(mx::reshard<mx::spec<mx::ragged<y>, x>>(source, std::vector{1, 4, 2})) == mx::interval{1, 5});

  const auto turned = mx::make_mesh<x, y>(mesh.devices(), {3, 2});
  CHECK(check(mx::reshard<mx::spec<y, x>>(turned, source)) == mx::interval{4, 7});
  auto existing = mx::empty<int, mx::spec<y, x>>(turned, {7, 5});
  mx::reshard(source, mx::into(existing));
  check(existing);

  auto smaller = mx::empty<int, mx::spec<y, x>>(turned, {7, 4});
  CHECK_ERROR(mx::reshard(source, mx::into(smaller)), "(7, 5)", "(7, 4)");
  CHECK_ERROR((mx::reshard<mx::spec<y, x>>(grid(2, 3), source)), "different devices");
}

}  // namespace test::reshard

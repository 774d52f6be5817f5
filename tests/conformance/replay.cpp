#include <cmath>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "cases.hpp"
#include "specs.hpp"

namespace test::replay {

using any_block = mx::block_of<const float, mx::spec<x, y>, grid_mesh>;
using flat_block = mx::block_of<const float, mx::spec<xy>, grid_mesh>;

/// A device's result: its rank, three extents, then its values.
template <class Block>
flat_block describe(mx::device<grid_mesh>& device, const Block& result) {
  std::vector<float> record(4, 0);
  record[0] = Block::rank;
  for (std::size_t d = 0; d < Block::rank; ++d) record[1 + d] = static_cast<float>(result.extent(static_cast<int>(d)));
  const auto values = mx::to_host(device, result);
  record.insert(record.end(), values.begin(), values.end());
  return mx::to_device(device, record);
}

template <class Over>
flat_block run_op(mx::device<grid_mesh>& device, const any_block& in, const reference_case& c) {
  const mx::along d{c.dimension};
  if (c.op == "axis_index") {
    const std::vector<float> index(in.size(), static_cast<float>(mx::axis_index<Over>(device)));
    return describe(device, mx::to_device(device, matrix(index, in.extent(0), in.extent(1))));
  }
  if (c.op == "psum") return describe(device, mx::psum<Over>(device, in));
  if (c.op == "pmean") return describe(device, mx::pmean<Over>(device, in));
  if (c.op == "pmax") return describe(device, mx::pmax<Over>(device, in));
  if (c.op == "pmin") return describe(device, mx::pmin<Over>(device, in));
  if (c.op == "ppermute") return describe(device, mx::ppermute<Over>(device, in, c.perm));
  if (c.op == "all_gather" && c.tiled) return describe(device, mx::all_gather<Over>(device, in, d, mx::tiled));
  if (c.op == "all_gather") return describe(device, mx::all_gather<Over>(device, in, d));
  if (c.op == "psum_scatter" && c.tiled) return describe(device, mx::psum_scatter<Over>(device, in, d, mx::tiled));
  if (c.op == "psum_scatter") return describe(device, mx::psum_scatter<Over>(device, in, d));
  if (c.op == "all_to_all" && c.tiled)
    return describe(device, mx::all_to_all<Over>(device, in, c.dimension, c.concat_axis, mx::tiled));
  if (c.op == "all_to_all") return describe(device, mx::all_to_all<Over>(device, in, c.dimension, c.concat_axis));
  throw std::invalid_argument("unknown op " + c.op);
}

void replay_collective(const grid_mesh& mesh, const reference_case& c) {
  REQUIRE(std::ssize(c.inputs) == mesh.size());
  REQUIRE(std::ssize(c.outputs) == mesh.size());
  const auto results = mx::shard_map<mx::spec<xy>>([&](mx::device<grid_mesh>& device, const flat_block& flat) {
    const any_block in = flat.reshaped(c.shape[0], c.shape[1]);
    if (c.axes == "x") return run_op<x>(device, in, c);
    if (c.axes == "y") return run_op<y>(device, in, c);
    if (c.axes == "xy") return run_op<xy>(device, in, c);
    if (c.axes == "yx") return run_op<yx>(device, in, c);
    throw std::invalid_argument("unknown axes " + c.axes);
  })(deal<xy>(mesh, c.inputs));

  std::vector<float> header{static_cast<float>(c.out_shape.size())};
  for (std::size_t d = 0; d < 3; ++d) header.push_back(d < c.out_shape.size() ? static_cast<float>(c.out_shape[d]) : 0);
  std::vector<float> expected;
  for (const std::vector<float>& output : c.outputs) {
    expected.insert(expected.end(), header.begin(), header.end());
    expected.insert(expected.end(), output.begin(), output.end());
  }
  std::vector<float> actual = values_of(results);
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; c.op == "pmean" && i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= 1e-4F) actual[i] = expected[i];
  }
  CHECK(actual == expected);
}

template <class Spec>
void replay_layout(const grid_mesh& mesh, const reference_case& c) {
  const auto values = iota<float>(c.shape[0] * c.shape[1]);
  const auto array = mx::shard<Spec>(mesh, matrix(values, c.shape[0], c.shape[1]));
  std::vector<float> expected;
  REQUIRE(std::ssize(c.blocks) == mesh.size());
  for (int id = 0; id < mesh.size(); ++id) {
    const auto [rows, columns] = c.blocks[id];
    CHECK(array.held_by(id, 0) == mx::interval{rows[0], rows[1]});
    CHECK(array.held_by(id, 1) == mx::interval{columns[0], columns[1]});
    CHECK(array.replica_id(id) == c.replica_ids.at(id));
    for (mx::index_t i = rows[0]; i < rows[1]; ++i) {
      for (mx::index_t j = columns[0]; j < columns[1]; ++j) expected.push_back(values.at(i * c.shape[1] + j));
    }
  }
  const auto flatten = [](mx::device<grid_mesh>& /*device*/, const any_block& in) { return in.reshaped(in.size()); };
  CHECK(values_of(mx::shard_map<mx::spec<mx::ragged<xy>>>(flatten)(array)) == expected);
}

SUITE_CASE("JAX's results are reproduced") {
  const std::vector<reference_case> cases = read_cases();
  REQUIRE(!cases.empty());
  std::optional<grid_mesh> mesh;
  for (const reference_case& c : cases) {
    CAPTURE(c.line, c.op);
    if (!mesh || mx::axis_size<x>(*mesh) != c.mesh[0] || mx::axis_size<y>(*mesh) != c.mesh[1]) {
      mesh.reset();
      mesh = grid(c.mesh[0], c.mesh[1]);
    }
    if (c.op != "layout") {
      replay_collective(*mesh, c);
      continue;
    }
    bool known_spec = false;
    for_each_spec([&](auto spec, const std::string& name) {
      if (name != c.spec[0] + "/" + c.spec[1]) return;
      known_spec = true;
      replay_layout<decltype(spec)>(*mesh, c);
    });
    REQUIRE(known_spec);
  }
  std::printf("%zu cases replayed\n", cases.size());
}

}  // namespace test::replay

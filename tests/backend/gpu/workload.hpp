#pragma once

// One lookup for all the tests here, so that it is compiled once. Every pair of devices swaps several chunks.

#include <cstdint>
#include <functional>
#include <vector>

#include "support/lookup.hpp"

namespace test {

/// Runs on a device's thread before each call of the functor enqueues its kernel.
using functor_hook = std::function<void(int device, cudaStream_t stream)>;

class lookup_workload {
 public:
  static constexpr mx::index_t width = 4;
  static constexpr mx::index_t chunk_rows = 2;

  explicit lookup_workload(const line_mesh& mesh, int chunks = 3, int peers = 1)
      : mesh_(mesh), chunks_(chunks), rings_(mesh, [peers](auto& device) {
          return mx::make_ring<std::int64_t, std::uint32_t, x>(device, width,
                                                               {.chunk_rows = chunk_rows, .peers_per_step = peers});
        }) {}

  /// Each batch has other keys, so that rows left from an earlier one are wrong.
  auto next_ids() {
    ids_.clear();
    for (int d = 0; d < mesh_.size(); ++d) {
      ids_.push_back(iota<std::int64_t>(chunks_ * chunk_rows * mesh_.size(), next_key_ += 1000));
    }
    return deal(mesh_, ids_);
  }

  auto route(const auto& ids) {
    return mx::per_device(mesh_, [&](auto& device) {
      return mx::route_ids(rings_[device], mx::borrow(device, ids.local_shard(device.id())));
    });
  }

  /// `request` is an array of ids, or what `route` made of one.
  template <class Request>
  auto look_up(const Request& request, const functor_hook& hook = {}) {
    return mx::shard_map<ragged_rows>(mesh_, [&](auto& device, const auto& mine) {
      const auto serve = mx::on_stream([&](auto keys, auto out, auto stream) {
        if (hook) hook(device.id(), stream);
        serve_batch(keys, out, stream, device.id());
      });
      if constexpr (mx::mesh_array<Request>) {
        return mx::ring_lookup(rings_[device], mine, serve);
      } else {
        return mx::ring_lookup(rings_[device], mine[device], serve);
      }
    })(request);
  }

  bool is_right(const auto& rows) const {
    return values_of(rows) == serial_lookup<std::uint32_t>(ids_, width, mesh_.size());
  }

  /// Looks up a new batch, and says whether its rows are right.
  bool run(const functor_hook& hook = {}) { return is_right(look_up(next_ids(), hook)); }

 private:
  line_mesh mesh_;
  int chunks_;
  mx::per_device<mx::ring<std::int64_t, std::uint32_t, platform>> rings_;
  std::vector<std::vector<std::int64_t>> ids_;
  std::int64_t next_key_ = 0;
};

/// A ragged exchange of rows that a kernel has just incremented, whose functor increments each piece again.
struct exchange_workload {
  template <class Rows>
  struct increment {
    Rows rows;
    MESHAX_DEVICE void operator()(mx::index_t i) const { ++rows(i); }
  };

  /// Says whether the rows are right.
  static bool run(const line_mesh& mesh) {
    constexpr int rows = 4;
    const int n = mesh.size();
    std::vector<std::vector<int>> sent;
    std::vector<int> expected;
    for (int d = 0; d < n; ++d) {
      sent.push_back(iota<int>(mx::index_t{rows} * n, 1000 * d));
      for (int i = 0; i < rows * n; ++i) expected.push_back(1000 * (i / rows) + d * rows + i % rows + 2);
    }
    const auto received = mx::shard_map<mx::spec<mx::ragged<x>>>([&](auto& device, auto mine) {
      const auto add_one = [](auto values, auto stream) {
        launch(stream, values.extent(0), increment<decltype(values)>{values});
      };
      auto outgoing = mx::empty_like(mine);
      mx::copy(mine, mx::into(outgoing));
      add_one(outgoing.view(), device.stream());
      return mx::ring_all_to_all_v<x>(device, outgoing, std::vector<mx::index_t>(n, rows),
                                      mx::on_stream([&](auto piece, auto stream) { add_one(piece.rows, stream); }),
                                      {.chunk_rows = 2, .peers_per_step = 1})
          .rows;
    })(deal(mesh, sent));
    return values_of(received) == expected;
  }
};

}  // namespace test

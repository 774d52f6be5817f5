#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <meshax/mpi.hpp>

#include "support/lookup.hpp"

namespace test {

inline line_mesh world_mesh(const mx::device_options& options = {}) {
  return mx::make_mesh<x>(mx::mpi::devices(MPI_COMM_WORLD, options));
}

/// A lookup whose messages are too large for MPI to send before their receives are posted. `hook(device, call)` runs
/// before each call of the functor. Says whether this process's rows are right.
inline bool look_up(const line_mesh& mesh, const std::function<void(int, int)>& hook = [](int, int) {}) {
  constexpr mx::index_t width = 256;
  const std::vector<std::vector<std::int64_t>> ids{iota<std::int64_t>(mx::index_t{512} * mesh.size())};
  bool right = false;
  mx::shard_map(mesh, [&](mx::device<line_mesh>& device) {
    auto ring = mx::make_ring<std::int64_t, std::uint32_t, x>(device, width, {.chunk_rows = 128});
    int calls = 0;
    const auto rows =
        mx::ring_lookup(ring, mx::to_device(device, ids[0]), mx::on_stream([&](auto keys, auto out, auto stream) {
                          hook(device.id(), calls++);
                          serve_batch(keys, out, stream, device.id());
                        }));
    right = mx::to_host(device, rows).to_vector() == serial_lookup<std::uint32_t>(ids, width, mesh.size());
  })();
  return right;
}

/// One post, with the transport's own interface.
inline void transfer(
    mx::device<line_mesh>& device, const std::vector<mx::detail::transfer>& transfers,
    const std::function<void()>& meanwhile = [] {}) {
  const mx::detail::device_state& state = mx::detail::access::state(device);
  mx::detail::exchange link(state.context, {"a test's transfer"});
  link.post(state.mesh.devices->everyone(device.id()), transfers);
  meanwhile();
  link.finish();
}

inline void on_device(const line_mesh& mesh, const std::function<void(mx::device<line_mesh>&)>& body) {
  mx::shard_map(mesh, body)();
}

/// What this process saw. Unlike message_of, it neither asks the others nor reconnects.
inline std::string own_error(const std::function<void()>& f) {
  try {
    f();
  } catch (const std::exception& cause) {
    return cause.what();
  }
  return "(nothing was thrown)";
}

}  // namespace test

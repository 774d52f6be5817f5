#pragma once

#include <meshax/ring/schedule.hpp>

namespace meshax::detail {

ring_options resolve(ring_options options, std::size_t row_bytes, bool on_host, int devices) {
  require(options.chunk_rows >= 0, "ring_options::chunk_rows is ", options.chunk_rows, "; it cannot be negative");
  require(options.peers_per_step >= 0, "ring_options::peers_per_step is ", options.peers_per_step,
          "; it cannot be negative");
  if (options.chunk_rows == 0) {
    const index_t chunk_bytes = on_host ? index_t{128} << 10 : index_t{devices == 1 ? 1024 : 8} << 20;
    options.chunk_rows = greater(1, chunk_bytes / greater(1, static_cast<index_t>(row_bytes)));
  }
  // Each step costs a launch, and beyond a few of them there is little overlap left to gain.
  constexpr int most_gpu_steps = 8;
  if (options.peers_per_step == 0 && !on_host) options.peers_per_step = (devices - 2) / most_gpu_steps + 1;
  options.peers_per_step = static_cast<int>(greater(1, lesser(options.peers_per_step, devices - 1)));
  return options;
}

ring_schedule::ring_schedule(const device_group& group, const ring_options& options, index_t largest_piece)
    : size_(group.size()),
      me_(group.me),
      peers_(options.peers_per_step),
      chunk_rows_(options.chunk_rows),
      chunks_(ceil_div(largest_piece, chunk_rows_)) {}

}  // namespace meshax::detail

#pragma once

#include <meshax/ring/schedule.hpp>

namespace meshax::detail {

ring_options resolve(ring_options options, std::size_t row_bytes, bool on_host, int devices) {
  require(options.chunk_rows >= 0, "ring_options::chunk_rows is ", options.chunk_rows, "; it cannot be negative");
  require(options.peers_per_step >= 0, "ring_options::peers_per_step is ", options.peers_per_step,
          "; it cannot be negative");
  if (options.chunk_rows == 0 && on_host)
    options.chunk_rows = greater(1, (index_t{128} << 10) / greater(1, static_cast<index_t>(row_bytes)));
  // The GPUs of a node share one step. Each step costs launches, and beyond a few there is little overlap to gain.
  constexpr int least_gpu_peers = 8;
  constexpr int most_gpu_steps = 8;
  if (options.peers_per_step == 0 && !on_host)
    options.peers_per_step = static_cast<int>(greater(least_gpu_peers, (devices - 2) / most_gpu_steps + 1));
  options.peers_per_step = static_cast<int>(greater(1, lesser(options.peers_per_step, devices - 1)));
  return options;
}

ring_schedule::ring_schedule(const device_group& group, const ring_options& options, index_t largest_piece,
                             index_t row_bytes)
    : size_(group.size()),
      me_(group.me),
      peers_(options.peers_per_step),
      by_batch_(options.chunk_rows == 0),
      chunk_rows_(options.chunk_rows) {
  if (by_batch_) {
    // A tick has to outweigh its NCCL group, and four of them hide three quarters of what can be hidden.
    constexpr index_t tick_bytes = index_t{8} << 20;
    constexpr index_t enough_ticks = 4;
    const index_t worthwhile = ceil_div(largest_piece, greater(1, tick_bytes / peers_ / greater(1, row_bytes)));
    const index_t chunks = greater(1, lesser(worthwhile, enough_ticks / greater(1, steps())));
    chunk_rows_ = greater(1, ceil_div(largest_piece, chunks));
  }
  chunks_ = ceil_div(largest_piece, chunk_rows_);
}

}  // namespace meshax::detail

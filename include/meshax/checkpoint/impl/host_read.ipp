#pragma once

#include <algorithm>
#include <map>
#include <utility>

#include <meshax/checkpoint/host_read.hpp>

namespace meshax::detail {

host_read::host_read(const stored_array& array, std::vector<host_box> blocks, int cores)
    : array_(&array), blocks_(std::move(blocks)) {
  // Small chunks are rarely shared by many, and would make the plan large.
  constexpr std::size_t least_bytes = std::size_t{1} << 20;
  const bool one_stream = array.shards.empty() || array.shards.back().inner_shape == array.chunk_shape;
  if (blocks_.size() > 1 && array.codecs.compressor != compression::none && one_stream &&
      byte_size(array.chunk_shape, array.type.bytes) >= least_bytes) {
    plan(cores);
  }
}

void host_read::plan(int cores) {
  const dims grid = grid_of(array_->shape, array_->chunk_shape);
  std::map<index_t, task> needed;
  for (int i = 0; i < std::ssize(blocks_); ++i) {
    for_each_tile(blocks_[i].part, array_->chunk_shape, [&](const dims& position, const box& chunk) {
      index_t number = 0;
      for (int d = 0; d < grid.rank; ++d) number = number * grid[d] + position[d];
      needed.try_emplace(number, task{chunk}).first->second.blocks.push_back(i);
    });
  }
  tasks_.resize(blocks_.size());
  for (const auto& entry : needed) {
    // Cores that would be idle decode the chunk again, and share the copying.
    const std::vector<int>& takers = entry.second.blocks;
    const std::size_t decoders = std::clamp<std::size_t>(cores / needed.size(), 1, takers.size());
    for (std::size_t k = 0; k < decoders; ++k) {
      const auto edge = [&](std::size_t n) {
        return takers.begin() + static_cast<index_t>(n * takers.size() / decoders);
      };
      const auto idlest = std::ranges::min_element(edge(k), edge(k + 1), {}, [&](int i) { return tasks_[i].size(); });
      tasks_[*idlest].push_back({entry.second.chunk, {edge(k), edge(k + 1)}});
    }
  }
}

void host_read::run(int i) const {
  array_reader own(*array_);
  if (tasks_.empty()) return own.read(blocks_[i]);
  const task* current = nullptr;
  const auto hand_out = [&](const host_box& piece) {
    for (const int block : current->blocks) {
      if (!intersect(piece.part, blocks_[block].part).empty()) blocks_[block].copy_from(piece);
    }
  };
  array_reader shared(*array_, hand_out);
  for (const task& each : tasks_[i]) {
    current = &each;
    if (each.blocks.size() == 1) {
      own.read(blocks_[i], each.chunk);
    } else {
      shared.read({each.chunk, nullptr, blocks_[i].element_bytes});
    }
  }
}

}  // namespace meshax::detail

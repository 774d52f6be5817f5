#pragma once

#include <meshax/map/shard_map.hpp>

namespace meshax::detail {

void require_own_memory(std::span<const call_array> arguments) {
  for (std::size_t out = 0; out < arguments.size(); ++out) {
    if (!arguments[out].written) continue;
    const std::vector<block_state>& targets = arguments[out].array->locals;
    if (targets.front().owns_memory()) continue;
    for (std::size_t other = 0; other < arguments.size(); ++other) {
      for (std::size_t i = 0; arguments[other].array != nullptr && i < targets.size(); ++i) {
        for (std::size_t j = 0; j < targets.size(); ++j) {
          require(i == j || !overlap(targets[i], arguments[other].array->locals[j]),
                  "the array given to into() as argument ", out, " overlaps, on device ", i,
                  ", the memory of argument ", other, " on device ", j, "; give each device a buffer of its own");
        }
      }
    }
  }
}

void check_written(const device_state& self, const body_watch& watch, std::span<const call_array> arguments, int i) {
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    if (!arguments[k].written) continue;
    const array_state& state = *arguments[k].array;
    check_replicas(self, state.locals[i], state.cut.replicated, "shard_map: the array given to into()");
    watch.judge(k, state.locals[i]);
  }
}

void keep_output(const device_state& self, const body_watch& watch, std::size_t k, array_state& output, int i,
                 block_state result) {
  require_on(self.context, result, "shard_map");
  watch.judge(k, result);
  check_replicas(self, result, output.cut.replicated, "shard_map: the output");
  const bool ours_alone = result.storage.use_count() == 1 && result.owns_memory();
  output.locals[i] = ours_alone ? std::move(result) : clone(result);
}

void keep_output(const device_state& self, const body_watch& watch, std::size_t k, array_state& output, int i,
                 strided_state result) {
  require_on(self.context, result, "shard_map");
  block_state dense = packed(std::move(result));
  keep_output(self, watch, k, output, i, std::move(dense));
}

}  // namespace meshax::detail

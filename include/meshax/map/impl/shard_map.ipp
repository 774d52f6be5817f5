#pragma once

#include <meshax/map/shard_map.hpp>

namespace meshax::detail {

void require_own_memory(std::span<const call_array> arguments) {
  for (std::size_t out = 0; out < arguments.size(); ++out) {
    if (!arguments[out].written) continue;
    const std::vector<block_state>& targets = arguments[out].array->locals;
    if (targets.front().owns_memory()) continue;
    for (std::size_t other = 0; other < arguments.size(); ++other) {
      for (std::size_t i = 0; i < targets.size(); ++i) {
        for (std::size_t j = 0; j < targets.size(); ++j) {
          require(i == j || !overlap(targets[i], arguments[other].array->locals[j]),
                  "the array given to into() as argument ", arguments[out].position, " overlaps, on device ", i,
                  ", the memory of argument ", arguments[other].position, " on device ", j,
                  "; give each device a buffer of its own");
        }
      }
    }
  }
}

void check_written(const device_state& self, const body_watch& watch, const call_arrays& call, int i) {
  for (std::size_t k = 0; k < call.arguments.size(); ++k) {
    const call_array& one = call.arguments[k];
    if (!one.written) continue;
    check_replicas(self, one.array->locals[i], one.array->cut.replicated, "shard_map: the array given to into()");
    watch.judge(*one.array, one.digest, call.verdicts[k], one.array->locals[i]);
  }
}

}  // namespace meshax::detail

#pragma once

#include <meshax/map/shard_map.hpp>

namespace meshax::detail {

void keep_output(const device_state& self, array_state& output, int i, block_state result) {
  require_on(self.context, result, "shard_map");
  check_replicas(self, result, output.cut.replicated, "shard_map: the output");
  const bool ours_alone = result.storage.use_count() == 1 && result.storage->data() != nullptr;
  output.locals[i] = ours_alone ? std::move(result) : clone(result);
}

}  // namespace meshax::detail

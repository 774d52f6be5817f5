#pragma once

#include <meshax/array/replica_check.hpp>

namespace meshax::detail {

void check_replicas(const device_state& self, const block_state& values, const axis_list& over, std::string_view what) {
  if (!self.context.options().checked || self.mesh.shape.size(over) == 1) return;
  std::string bytes(values.bytes(), '\0');
  self.context.download(as_bytes(bytes.data()), values.data, bytes.size());
  const std::uint64_t mine = std::hash<std::string>{}(bytes);
  const device_group& group = self.group(over);
  const auto digests = self.context.gather_on_host({"a check of replicas"}, group, std::span(&mine, 1));
  for (int i = 1; i < group.size(); ++i) {
    require(digests[i] == digests[0], what, " is not replicated: it differs between devices ", group.members[0],
            " and ", group.members[i]);
  }
}

}  // namespace meshax::detail

// Among more than 64 devices of a process, or more than 3 processes, small collectives go in rounds.

#include <string>
#include <vector>

#include "collective/each_collective.hpp"

namespace test::rounds {

SUITE_CASE("collectives that go in rounds give the same results") {
  if (over_nccl()) return;  // More than a node has. The run with copies takes it.
  const auto mesh = line(count(67));
  std::vector<std::string> wrong(mesh.size());
  mx::shard_map(mesh, [&](auto& device) {
    for (const each_collective::named_check& each : each_collective::all) {
      for (const mx::index_t rows : {1, 2}) {
        if (!each.passes(device, rows, 21)) wrong[device.id()] += std::string(each.name) + ' ';
      }
    }
  })();
  CHECK(wrong == std::vector<std::string>(mesh.size()));
}

}  // namespace test::rounds

#pragma once

// Meshes of simulated GPUs, one for each device, with a chosen transport.

#include <memory>
#include <string>
#include <vector>

#include <sim/control.hpp>

#include "backend/gpu/workload.hpp"

namespace test {

enum class link_kind { nccl, copies };

inline std::string name_of(link_kind how) { return how == link_kind::nccl ? "NCCL" : "copies"; }

inline line_mesh linked_by(link_kind how, int count) {
  if (how == link_kind::nccl) return mx::make_mesh<x>(mx::gpu::devices(count));
  // What gpu::devices does in a build without NCCL.
  auto all = std::make_shared<mx::detail::cluster>(count, 0, count, mx::device_options{});
  mx::detail::link_with_copies(*all, iota<int>(count), mx::detail::launch_strided_copy);
  return mx::make_mesh<x>(mx::detail::access::make<mx::device_set<platform>>(std::move(all)));
}

inline void check_clean() {
  const std::vector<std::string> violations = sim::violations();
  CAPTURE(violations);
  CHECK(violations.empty());
  CHECK(sim::live() == sim::resources{});
}

/// For ranks that have disagreed, or failed: their data may have met a transfer of another size.
inline void check_clean_but_for_mismatches() {
  for (const std::string& violation : sim::violations()) check_mentions(violation, "nccl mismatch");
  CHECK(sim::live() == sim::resources{});
}

}  // namespace test

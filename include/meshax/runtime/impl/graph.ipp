#pragma once

#include <meshax/runtime/graph.hpp>

namespace meshax {

void graph::launch() const {
  detail::require(launch_ != nullptr, "the graph was moved from");
  launch_();
}

}  // namespace meshax

#pragma once

#include <meshax/xmap/schedule.hpp>

namespace meshax {

std::string to_string(const schedule_explanation& schedule) {
  std::string text;
  bool has_lanes = false;
  for (const axis_plan& axis : schedule.axes) {
    text += detail::concat(axis.name, ": size ", axis.size);
    for (const std::string& over : axis.mesh_axes)
      text += (&over == axis.mesh_axes.data() ? ", on mesh " : " x ") + over;
    if (!axis.mesh_axes.empty()) text += detail::concat(" (", axis.devices, " devices)");
    text += axis.chunks > 1 ? detail::concat(", a loop of ", axis.chunks, " chunks of ", axis.chunk_elements)
                            : detail::concat(", ", axis.chunk_elements, " at once");
    text += axis.on_lanes ? ", on lanes\n" : "\n";
    has_lanes = has_lanes || axis.on_lanes;
  }
  return has_lanes ? text : text + "lanes: the last axis of each value\n";
}

}  // namespace meshax

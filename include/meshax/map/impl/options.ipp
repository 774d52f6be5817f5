#pragma once

#include <meshax/map/options.hpp>

namespace meshax {

std::string to_string(const explanation& plan) {
  return detail::concat("method: ", plan.method, "\ndevices: ", plan.devices,
                        "\nelements a device: ", plan.elements_per_device, "\nchunks: ", plan.chunks,
                        "\nlanes: ", plan.lanes, "\nbytes between devices: ", plan.bytes_moved,
                        "\nbytes from the host: ", plan.bytes_from_host, "\n");
}

}  // namespace meshax

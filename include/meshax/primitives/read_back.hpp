#pragma once

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

/// A value that earlier steps left on the device. Blocks.
template <class Platform, class T>
T read_back([[maybe_unused]] device_context& device, const T* value) {
  if constexpr (Platform::on_host) {
    return *value;
  } else {
    T result{};
    device.download(as_bytes(&result), as_bytes(value), sizeof(T));
    return result;
  }
}

}  // namespace meshax::detail

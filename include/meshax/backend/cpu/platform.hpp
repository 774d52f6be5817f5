#pragma once

#include <meshax/backend/cpu/host_memory.hpp>
#include <meshax/backend/cpu/stream.hpp>
#include <meshax/runtime/device_backend.hpp>

namespace meshax::cpu {

struct platform {
  using stream = cpu::stream;
  static constexpr bool on_host = true;

  static stream stream_of(detail::device_backend& /*backend*/) { return {}; }
  static void join_streams(detail::device_backend& /*backend*/, stream /*other*/, bool /*entering*/) {}
};

}  // namespace meshax::cpu

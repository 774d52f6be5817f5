#pragma once

// What a device's rings and its embedding tables know of each other.

#include <cstdint>
#include <memory>
#include <vector>

#include <meshax/runtime/device_context.hpp>

namespace meshax::detail {

struct served_batch;
class running_push;

/// What a device knows of one of its rings, for as long as that lives.
struct ring_mark {
  std::uint64_t kind;
};

struct lookup_notes {
  std::vector<std::weak_ptr<ring_mark>> rings;  // the oldest first
  std::uint64_t rings_made = 0;
  const served_batch* serving = nullptr;  // while a lookup's functor runs
  const running_push* pushing = nullptr;  // while a push's updates run
  std::uint64_t lookups = 0;
};

inline lookup_notes& notes_of(device_context& device) { return device.attached<lookup_notes>(); }

}  // namespace meshax::detail

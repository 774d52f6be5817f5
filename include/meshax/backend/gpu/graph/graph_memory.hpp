#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include <meshax/backend/gpu/graph/capture.hpp>
#include <meshax/runtime/deadline.hpp>

namespace meshax::detail {

/// CUDA lets go of a graph a little after it is destroyed. False if `gone` is still false after that long.
inline bool wait_for_graphs(function_ref<bool()> gone) {
  return poll_for(std::chrono::seconds(1), gone, {.awake{}, .longest_sleep = std::chrono::milliseconds(1)});
}

/// Keeps the memory that a device's captured work uses until the graph is gone. It is ordinary pool memory, not CUDA's
/// graph allocations, which are unmapped while NCCL inspects them and allow a graph only one instance.
class graph_memory {
 public:
  /// A block of the pool, or the owner of someone else's memory.
  struct holding {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    std::shared_ptr<const void> foreign{};
  };

  graph_life life_of(const capture& current) { return record_of(current).life; }

  /// A block of this size that the capture has allocated and dropped, or null.
  MESHAX_INLINE std::byte* reuse(const capture& current, std::size_t bytes);

  void note_allocation(const capture& current, std::byte* data) { record_of(current).allocated.insert(data); }

  /// Takes `dropped` and says so, if a graph may use it: if a capture is under way, or one allocated it.
  MESHAX_INLINE bool keep(const capture& current, holding& dropped);

  /// What was kept for graphs that are gone.
  MESHAX_INLINE std::vector<holding> take_released();

  MESHAX_INLINE bool all_gone() const;

 private:
  struct record {
    std::uint64_t id;
    graph_life life;
    std::set<const std::byte*> allocated{};
    std::vector<holding> dropped{};
  };

  MESHAX_INLINE record& record_of(const capture& current);

  std::vector<record> records_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/backend/gpu/graph/impl/graph_memory.ipp>
#endif

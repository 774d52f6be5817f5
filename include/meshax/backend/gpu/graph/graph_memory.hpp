#pragma once

#include <algorithm>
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
  std::byte* reuse(const capture& current, std::size_t bytes) {
    record& graph = record_of(current);
    const auto found = std::ranges::find_if(
        graph.dropped, [&](const holding& h) { return h.bytes == bytes && graph.allocated.contains(h.data); });
    if (found == graph.dropped.end()) return nullptr;
    std::byte* data = found->data;
    graph.dropped.erase(found);
    return data;
  }

  void note_allocation(const capture& current, std::byte* data) { record_of(current).allocated.insert(data); }

  /// Takes `dropped` and says so, if a graph may use it: if a capture is under way, or one allocated it.
  bool keep(const capture& current, holding& dropped) {
    const auto found =
        std::ranges::find_if(records_, [&](const record& r) { return r.allocated.contains(dropped.data); });
    if (!current && found == records_.end()) return false;
    (current ? record_of(current) : *found).dropped.push_back(std::move(dropped));
    return true;
  }

  /// What was kept for graphs that are gone.
  std::vector<holding> take_released() {
    std::vector<holding> released;
    for (auto graph = records_.begin(); graph != records_.end();) {
      const bool gone = graph->life.expired();
      if (gone) std::ranges::move(graph->dropped, std::back_inserter(released));
      graph = gone ? records_.erase(graph) : graph + 1;
    }
    return released;
  }

  bool all_gone() const {
    return std::ranges::all_of(records_, [](const record& r) { return r.life.expired(); });
  }

 private:
  struct record {
    std::uint64_t id;
    graph_life life;
    std::set<const std::byte*> allocated{};
    std::vector<holding> dropped{};
  };

  record& record_of(const capture& current) {
    const auto found = std::ranges::find(records_, current.id, &record::id);
    if (found != records_.end()) return *found;
    return records_.emplace_back(record{current.id, give_to_graph(current, std::make_shared<char>())});
  }

  std::vector<record> records_;
};

}  // namespace meshax::detail

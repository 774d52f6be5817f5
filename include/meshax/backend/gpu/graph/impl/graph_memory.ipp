#pragma once

#include <algorithm>

#include <meshax/backend/gpu/graph/graph_memory.hpp>

namespace meshax::detail {

std::byte* graph_memory::reuse(const capture& current, std::size_t bytes) {
  record& graph = record_of(current);
  const auto found = std::ranges::find_if(
      graph.dropped, [&](const holding& h) { return h.bytes == bytes && graph.allocated.contains(h.data); });
  if (found == graph.dropped.end()) return nullptr;
  std::byte* data = found->data;
  graph.dropped.erase(found);
  return data;
}

bool graph_memory::keep(const capture& current, holding& dropped) {
  const auto found =
      std::ranges::find_if(records_, [&](const record& r) { return r.allocated.contains(dropped.data); });
  if (!current && found == records_.end()) return false;
  (current ? record_of(current) : *found).dropped.push_back(std::move(dropped));
  return true;
}

std::vector<graph_memory::holding> graph_memory::take_released() {
  std::vector<holding> released;
  for (auto graph = records_.begin(); graph != records_.end();) {
    const bool gone = graph->life.expired();
    if (gone) std::ranges::move(graph->dropped, std::back_inserter(released));
    graph = gone ? records_.erase(graph) : graph + 1;
  }
  return released;
}

bool graph_memory::all_gone() const {
  return std::ranges::all_of(records_, [](const record& r) { return r.life.expired(); });
}

graph_memory::record& graph_memory::record_of(const capture& current) {
  const auto found = std::ranges::find(records_, current.id, &record::id);
  if (found != records_.end()) return *found;
  return records_.emplace_back(record{current.id, give_to_graph(current, std::make_shared<char>())});
}

}  // namespace meshax::detail

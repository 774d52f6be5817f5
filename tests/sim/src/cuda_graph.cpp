// Graphs, their instances, and the objects that they own.

#include "capture.hpp"
#include "memory.hpp"
#include "scheduler.hpp"

namespace sim::detail {

struct graph_instance {
  context where;
  std::shared_ptr<const graph> source;
  bool frees_on_launch = false;
  bool launched = false;
  work_set last_launch{};
};

struct user_object {
  context where;
  std::shared_ptr<const void> payload;
};

namespace {

/// Every lane gets a stream of its own, so nodes are ordered by the graph's edges and by nothing else.
void launch_graph(graph_instance& instance, stream& s) {
  const graph& source = *instance.source;
  std::vector<std::shared_ptr<stream>> lanes;
  std::vector<std::uint64_t> earlier;
  for (const context where : source.lanes) {
    stream& lane = *lanes.emplace_back(new_stream(where, false));
    lane.contents = stream_contents(s);
    lane.contents.add(instance.last_launch);
    earlier.push_back(the_machine().finished[lane.slot]);
  }
  for (const graph::node& node : source.nodes) {
    stream& lane = *lanes[node.lane];
    for (std::size_t other = 0; other < lanes.size(); ++other) {
      if (node.after[other] != 0) lane.contents.add(lanes[other]->slot, earlier[other] + node.after[other]);
    }
    node.enqueue_on(lane);
  }
  for (const auto& lane : lanes) s.contents.add(lane->contents);
  enqueue(s, "the end of a graph", [kept = instance.source](const operation& /*op*/) { return progress::done; });
  instance.last_launch = s.contents;
}

}  // namespace
}  // namespace sim::detail

using namespace sim::detail;

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(__func__, the_machine().graphs, graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) {
  return destroy(__func__, the_machine().instances, graphExec);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return cuda_call(__func__, [&] {
    const auto source = lookup(the_machine().graphs, graph);
    synchronize_implicitly();
    if ((flags & cudaGraphInstantiateFlagUseNodePriority) != 0) ++the_machine().prioritized_instances;
    *pGraphExec = the_machine().instances.add(std::make_shared<graph_instance>(
        graph_instance{source->where, source, (flags & cudaGraphInstantiateFlagAutoFreeOnLaunch) != 0}));
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(pGraphExec, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return cuda_call(__func__, [&] {
    const auto instance = lookup(the_machine().instances, graphExec);
    const auto s = find_stream(stream);
    refuse_if_capturing(*s, "a graph's launch cannot be captured");
    require(s->where == instance->where, cudaErrorInvalidValue, "wrong device", "the graph is of another GPU");
    expect(block_until([&] { return may_launch(s->where); }), cudaErrorLaunchTimeout);
    const bool first = !std::exchange(instance->launched, true);
    require(
        first || instance->frees_on_launch || std::ranges::all_of(instance->source->allocations, &allocation::released),
        cudaErrorInvalidValue, "capture", "the graph's last launch left an allocation unfreed");
    for (const auto& memory : instance->source->allocations) memory->mapped = true;
    launch_graph(*instance, *s);
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object_out, void* ptr, cudaHostFn_t destroy,
                                 unsigned initialRefcount, unsigned flags) {
  return cuda_call(__func__, [&] {
    require(initialRefcount == 1 && flags == cudaUserObjectNoDestructorSync, cudaErrorInvalidValue, "invalid argument",
            "the count must be 1, and the flag is required");
    *object_out = the_machine().user_objects.add(
        std::make_shared<user_object>(user_object{current(), std::shared_ptr<void>(ptr, destroy)}));
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned /*count*/) {
  return destroy(__func__, the_machine().user_objects, object);
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned /*count*/, unsigned flags) {
  return cuda_call(__func__, [&] {
    require(flags == 0, cudaErrorInvalidValue, "invalid argument", "unknown flags");
    lookup(the_machine().graphs, graph)->retained.push_back(lookup(the_machine().user_objects, object)->payload);
  });
}

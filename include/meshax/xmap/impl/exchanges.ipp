#pragma once

#include <meshax/xmap/exchanges.hpp>

namespace meshax::detail {

block_state gather_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                         std::string_view type, std::string_view name) {
  if (scope.devices(axis.over) == 1) return rows;
  const device_group& peers = scope.self->group(axis.over);
  std::vector<index_t> starts(peers.size() + 1, axis.extent);
  for (int i = 0; i < peers.size(); ++i) starts[i] = axis.part(peers.size(), i).start;
  collective_call call(scope.self->context, peers, {name, type, rows.shape.with(0, axis.extent)}, rows, nullptr);
  start_gather(call, 0, starts);
  return call.finish();
}

std::vector<index_run> runs_of(const logical_axis& axis, shift move) { return runs_of(move, axis.extent); }

std::vector<index_run> runs_of(const logical_axis& axis, const permutation& pairs) {
  std::vector<bool> sent(axis.extent);
  std::vector<bool> received(axis.extent);
  std::vector<index_run> runs;
  for (const auto& [from, to] : pairs) {
    require(from >= 0 && from < axis.extent && to >= 0 && to < axis.extent, "ppermute: the pair (", from, ", ", to,
            ") is out of range for the ", axis.extent, " indices of axis ", axis.name);
    require(!sent[from], "ppermute: index ", from, " is a source twice");
    require(!received[to], "ppermute: index ", to, " is a destination twice");
    sent[from] = received[to] = true;
    if (!runs.empty() && from == runs.back().from + runs.back().length && to == runs.back().to + runs.back().length) {
      ++runs.back().length;
    } else {
      runs.push_back({from, to, 1});
    }
  }
  return runs;
}

permute_plan::permute_plan(std::span<const index_run> runs, const logical_axis& axis, int devices, int me)
    : outgoing(devices), incoming(devices) {
  for (index_run run : runs) {
    hash = fingerprint(hash, run.from, run.to, run.length);
    while (run.length > 0) {
      const int source = axis.owner(devices, run.from);
      const int destination = axis.owner(devices, run.to);
      const interval from = axis.part(devices, source);
      const interval to = axis.part(devices, destination);
      const index_t length = std::min({run.length, from.stop - run.from, to.stop - run.to});
      add(source, destination, me, {run.from - from.start, run.to - to.start, length});
      run = {run.from + length, run.to + length, run.length - length};
    }
  }
}

void permute_plan::add(index_t source, index_t destination, int me, const index_run& run) {
  if (destination == me) filled += run.length;
  if (source == me && destination == me) {
    kept.push_back(run);
  } else if (source == me) {
    outgoing[destination].runs.push_back({run.from, outgoing[destination].rows, run.length});
    outgoing[destination].rows += run.length;
  } else if (destination == me) {
    incoming[source].runs.push_back({incoming[source].rows, run.to, run.length});
    incoming[source].rows += run.length;
  }
}

void copy_index_runs(const block_state& to, const block_state& from, std::span<const index_run> runs) {
  const index_t row = dense_strides(from.shape, from.element_bytes)[0];
  for (const index_run& run : runs) {
    from.backend->copy_bytes(to.data + run.to * row, from.data + run.from * row, run.length * row);
  }
}

block_state permute_named(const xmap_scope& scope, const logical_axis& axis, const block_state& rows,
                          std::span<const index_run> runs, std::string_view type) {
  const permute_plan plan(runs, axis, scope.devices(axis.over), scope.position(axis.over));
  const auto keep_own = [&](const block_state& result) {
    if (plan.filled < rows.shape[0]) rows.backend->fill(result.data, 0, result.bytes());
    copy_index_runs(result, rows, plan.kept);
    return result;
  };
  if (scope.devices(axis.over) == 1) return keep_own(allocate_block(rows.backend, rows.shape, rows.element_bytes));
  const device_group& peers = scope.self->group(axis.over);
  collective_call call(scope.self->context, peers, {"ppermute", type, rows.shape.with(0, axis.extent)}, rows, nullptr);
  call.op.arguments = fingerprint(call.op.arguments, plan.hash);
  call.make_result(rows.shape);
  std::vector<block_state> arrivals(peers.size());
  for (int i = 0; i < peers.size(); ++i) {
    if (plan.outgoing[i].rows > 0) {
      const block_state message = call.scratch(rows.shape.with(0, plan.outgoing[i].rows));
      copy_index_runs(message, rows, plan.outgoing[i].runs);
      call.send(i, message);
    }
    if (plan.incoming[i].rows > 0)
      call.receive(i, arrivals[i] = call.scratch(rows.shape.with(0, plan.incoming[i].rows)));
  }
  call.post();
  keep_own(call.output);
  block_state result = call.finish();
  for (int i = 0; i < peers.size(); ++i) copy_index_runs(result, arrivals[i], plan.incoming[i].runs);
  return result;
}

}  // namespace meshax::detail

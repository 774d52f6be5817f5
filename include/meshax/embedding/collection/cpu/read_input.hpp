#pragma once

// On a CPU, copies a caller's batch and checks it. The loops only note that something is wrong, so that they vectorise.

#include <algorithm>

#include <meshax/embedding/collection/batch_state.hpp>

namespace meshax::detail {

template <class Offset>
batch_fault copy_offsets(const Offset* __restrict given, index_t bags, index_t ids, id_index* __restrict to) {
  unsigned decreases = 0;
  to[0] = 0;
  for (index_t i = 1; i <= bags; ++i) {
    decreases |= given[i] < given[i - 1] ? 1U : 0U;
    to[i] = static_cast<id_index>(given[i]);
  }
  if (given[0] != 0) return {.kind = batch_fault::offset, .value = given[0]};
  if (decreases != 0) {
    const index_t at = std::is_sorted_until(given, given + bags + 1) - given;
    return {.kind = batch_fault::offset, .at = at, .value = given[at], .other = given[at - 1]};
  }
  if (given[bags] != ids) return {.kind = batch_fault::last, .value = given[bags], .other = ids};
  return {};
}

/// Returns the greatest id, as unsigned.
template <class Key, class Id>
std::uint64_t copy_ids(const Id* __restrict given, index_t count, Key* __restrict to) {
  std::uint64_t greatest = 0;
  for (index_t i = 0; i < count; ++i) {
    to[i] = static_cast<Key>(given[i]);
    greatest = std::max(greatest, static_cast<std::uint64_t>(to[i]));
  }
  return greatest;
}

template <class Key>
batch_fault read_feature(batch_state& batch, const jagged_input& input, index_t f) {
  const feature_facts feature = batch.plan->on_host.features[f];
  const id_index* offsets = batch.offsets.as<id_index>() + f * batch.samples;
  const index_t first = offsets[0];
  const index_t stop = offsets[batch.samples];
  Key* ids = batch.given_ids.as<Key>();
  const std::uint64_t greatest =
      input.ids.typed([&](const auto* given) { return copy_ids(given + first, stop - first, ids + first); });
  const auto number = static_cast<std::int32_t>(f);
  for (index_t i = first; feature.rows != 0 && greatest >= static_cast<std::uint64_t>(feature.rows) && i < stop; ++i) {
    if (!feature.refuses(ids[i])) continue;
    const index_t sample = std::upper_bound(offsets, offsets + batch.samples, i) - offsets - 1;
    return {batch_fault::id, number, sample, static_cast<index_t>(ids[i])};
  }
  for (index_t b = 0; feature.kind == feature_kind::padded && b < batch.samples; ++b) {
    if (offsets[b + 1] - offsets[b] > feature.length)
      return {batch_fault::length, number, b, offsets[b + 1] - offsets[b]};
  }
  for (index_t i = first; feature.weighted && i < stop; ++i)
    batch.weights.as<float>()[i] = feature.is_padding(ids[i]) ? 0 : input.weights.data[i];
  for (index_t b = 0; feature.kind == feature_kind::mean && b < batch.samples; ++b) {
    index_t count = offsets[b + 1] - offsets[b];
    if (feature.has_padding)
      count -= std::count(ids + offsets[b], ids + offsets[b + 1], static_cast<Key>(feature.padding));
    batch.scales.as<float>()[f * batch.samples + b] = 1 / static_cast<float>(greater(count, 1));
  }
  return {};
}

/// The batch has been measured.
template <class Key>
batch_fault read_on_host(batch_state& batch, const jagged_input& input) {
  const collection_plan& plan = *batch.plan;
  auto* offsets = batch.offsets.reserve<id_index>(batch.bag_count() + 1);
  batch_fault fault = input.offsets.typed(
      [&](const auto* given) { return copy_offsets(given, batch.bag_count(), batch.ids, offsets); });
  if (fault.kind != batch_fault::none) return fault;
  batch.note_features([&](index_t f) { return index_t{offsets[f * batch.samples]}; });
  batch.given_ids.reserve<Key>(batch.ids);
  if (plan.any_weighted) batch.weights.reserve<float>(batch.ids);
  if (plan.any_mean) batch.scales.reserve<float>(batch.bag_count());
  for (index_t f = 0; f < plan.on_host.feature_count && fault.kind == batch_fault::none; ++f)
    fault = read_feature<Key>(batch, input, f);
  return fault;
}

}  // namespace meshax::detail

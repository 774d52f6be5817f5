#pragma once

// On a CPU, copies a caller's batch and checks it. The loops only note that something is wrong, so that they vectorise.

#include <algorithm>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/embedding/collection/row_spread.hpp>
#include <meshax/primitives/prefetch.hpp>

namespace meshax::detail {

template <class Offset>
batch_fault copy_offsets(const Offset* __restrict given, batch_state& batch, id_index* __restrict to) {
  const index_t bags = batch.bag_count();
  const index_t ids = batch.ids;
  unsigned decreases = 0;
  to[0] = 0;
  batch.longest_bags.resize(batch.plan->on_host.feature_count);
  for (index_t f = 0, samples = batch.samples; f < std::ssize(batch.longest_bags); ++f) {
    id_index longest = 0;
    for (index_t i = f * samples + 1; i <= (f + 1) * samples; ++i) {
      decreases |= given[i] < given[i - 1] ? 1U : 0U;
      to[i] = static_cast<id_index>(given[i]);
      longest = std::max(longest, static_cast<id_index>(given[i]) - static_cast<id_index>(given[i - 1]));
    }
    batch.longest_bags[f] = longest;
  }
  if (given[0] != 0) return {.kind = batch_fault::offset, .value = given[0]};
  if (decreases != 0) {
    const index_t at = std::is_sorted_until(given, given + bags + 1) - given;
    return {.kind = batch_fault::offset, .at = at, .value = given[at], .other = given[at - 1]};
  }
  if (given[bags] != ids) return {.kind = batch_fault::last, .value = given[bags], .other = ids};
  return {};
}

/// Returns whether all are within the rows, or padding. The list has `readable` ids from `given` on.
template <class Key, class Id>
bool encode_ids(const Id* __restrict given, index_t count, index_t readable, const feature_facts& feature,
                const row_codes codes, id_index* __restrict to) {
  constexpr index_t run = 128;
  constexpr index_t ahead = 512;
  using bits = std::make_unsigned_t<Key>;
  const auto padding = static_cast<bits>(feature.padding);
  bits greatest = 0;
  const auto encode = [&](auto has_padding) {
    for (index_t first = 0; first < count; first += run) {
      if (first + ahead + run <= readable)
        prefetch_bytes(given + first + ahead, lesser(run, count - first) * index_t{sizeof(Id)});
      for (index_t i = first; i < lesser(first + run, count); ++i) {
        const auto id = static_cast<bits>(static_cast<Key>(given[i]));
        const bool skipped = has_padding && id == padding;
        const id_index code = codes.of(static_cast<std::uint32_t>(id));
        greatest = std::max(greatest, skipped ? bits{0} : id);
        to[i] = skipped ? no_id : code;
      }
    }
  };
  feature.has_padding ? encode(std::true_type{}) : encode(std::false_type{});
  return greatest < static_cast<bits>(feature.rows);
}

template <class Key, class Id>
batch_fault read_feature(batch_state& batch, const Id* ids, const float* weights, index_t f) {
  const plan_arrays& plan = batch.plan->on_host;
  const feature_facts feature = plan.features[f];
  const id_index* offsets = batch.offsets.as<id_index>() + f * batch.samples;
  const index_t first = offsets[0];
  const index_t stop = offsets[batch.samples];
  const auto number = static_cast<std::int32_t>(f);
  const auto is_padding = [&](Id id) { return feature.is_padding(static_cast<Key>(id)); };
  if (feature.rows != 0 &&
      !encode_ids<Key>(ids + first, stop - first, batch.ids - first, feature, row_codes({plan.shards_of(feature.slot)}),
                       batch.codes.as<id_index>() + first)) {
    const Id* wrong =
        std::find_if(ids + first, ids + stop, [&](Id id) { return feature.refuses(static_cast<Key>(id)); });
    const index_t sample = std::upper_bound(offsets, offsets + batch.samples, wrong - ids) - offsets - 1;
    return {batch_fault::id, number, sample, static_cast<index_t>(static_cast<Key>(*wrong))};
  }
  for (index_t b = 0; feature.kind == feature_kind::padded && b < batch.samples; ++b) {
    if (offsets[b + 1] - offsets[b] > feature.length)
      return {batch_fault::length, number, b, offsets[b + 1] - offsets[b]};
  }
  for (index_t i = first; feature.weighted && i < stop; ++i)
    batch.weights.as<float>()[i] = is_padding(ids[i]) ? 0 : weights[i];
  for (index_t b = 0; feature.kind == feature_kind::mean && b < batch.samples; ++b) {
    index_t count = offsets[b + 1] - offsets[b];
    if (feature.has_padding) count -= std::count_if(ids + offsets[b], ids + offsets[b + 1], is_padding);
    batch.scales.as<float>()[f * batch.samples + b] = 1 / static_cast<float>(greater(count, 1));
  }
  return {};
}

/// The batch has been measured. The ids of hashed tables are left to distinct_keys.
template <class Key>
batch_fault read_on_host(batch_state& batch, const jagged_input& input) {
  const collection_plan& plan = *batch.plan;
  auto* offsets = batch.offsets.reserve<id_index>(batch.bag_count() + 1);
  batch_fault fault = input.offsets.typed([&](const auto* given) { return copy_offsets(given, batch, offsets); });
  if (fault.kind != batch_fault::none) return fault;
  batch.note_features([&](index_t f) { return index_t{offsets[f * batch.samples]}; });
  if (plan.any_declared) batch.codes.reserve<id_index>(batch.ids);
  if (plan.any_weighted) batch.weights.reserve<float>(batch.ids);
  if (plan.any_mean) batch.scales.reserve<float>(batch.bag_count());
  for (index_t f = 0; f < plan.on_host.feature_count && fault.kind == batch_fault::none; ++f)
    fault = input.ids.typed([&](const auto* ids) { return read_feature<Key>(batch, ids, input.weights.data, f); });
  return fault;
}

}  // namespace meshax::detail

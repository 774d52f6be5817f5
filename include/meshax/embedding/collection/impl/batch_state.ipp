#pragma once

#include <algorithm>
#include <utility>

#include <meshax/embedding/collection/batch_state.hpp>
#include <meshax/runtime/record_rounds.hpp>

namespace meshax::detail {

inline constexpr std::string_view collection_advice =
    "every device must make its collections with the same arguments and in the same order, and call them with batches "
    "from the same call of route";

batch_state::batch_state(std::shared_ptr<const collection_plan> of)
    : plan(std::move(of)),
      offsets(plan->device->backend()),
      weights(offsets.backend()),
      scales(offsets.backend()),
      given_ids(offsets.backend()),
      codes(offsets.backend()),
      id_bags(offsets.backend()),
      device_starts(offsets.backend()),
      links(offsets.backend()),
      keys(offsets.backend()),
      key_rows(offsets.backend()),
      arrived(offsets.backend()),
      device_records_(offsets.backend()) {}

batch_fault batch_state::measure(const jagged_input& input) {
  const index_t bag_total = input.offsets.size - 1;
  const index_t features = plan->on_host.feature_count;
  if (bag_total < 0 || bag_total % features != 0) return {.kind = batch_fault::offset_count, .value = bag_total + 1};
  if (const index_t most = greater(bag_total, input.ids.size); most > most_ids)
    return {.kind = batch_fault::too_many, .value = most};
  if (plan->any_weighted && !input.weights.given) return {.kind = batch_fault::no_weights};
  if (input.weights.given && input.weights.size != input.ids.size)
    return {.kind = batch_fault::weight_count, .value = input.weights.size, .other = input.ids.size};
  samples = bag_total / features;
  ids = input.ids.size;
  return {};
}

void batch_state::note_features(function_ref<index_t(index_t)> first_id) {
  const index_t features = plan->on_host.feature_count;
  first_ids.resize(features + 1);
  sequence_starts.resize(features + 1);
  for (index_t f = 0; f <= features; ++f) first_ids[f] = first_id(f);
  for (index_t f = 0; f < features && plan->any_jagged; ++f) {
    sequence_starts[f + 1] =
        sequence_starts[f] + plan->on_host.features[f].sequence_floats(first_ids[f + 1] - first_ids[f]);
  }
}

dims batch_state::sequence_shape(index_t feature, index_t floats) const {
  const feature_facts& facts = plan->feature_at(feature);
  if (facts.kind != feature_kind::jagged)
    fail("embedding_batch::sequence: ", plan->name_feature(feature), " has its rows in the matrix");
  require(floats == sequence_starts.back(), "embedding_batch::sequence: the sequences have ", floats,
          " floats, but this batch's have ", sequence_starts.back());
  return make_dims(first_ids[feature + 1] - first_ids[feature], facts.width);
}

void batch_state::require_shapes(std::string_view call, const dims& matrix, index_t sequences,
                                 bool has_sequences) const {
  require(matrix == make_dims(samples, plan->columns), "embedding_collection::", call, ": the shape of the matrix is ",
          matrix, ", but the batch needs ", make_dims(samples, plan->columns));
  require(has_sequences || !plan->any_jagged, "embedding_collection::", call,
          ": a sequence feature has no length, so give the sequences too: an array of batch.sequence_floats()");
  require(sequences == sequence_starts.back(), "embedding_collection::", call, ": the sequences have ", sequences,
          " floats, but the batch needs ", sequence_starts.back());
}

void batch_state::reserve_records(std::size_t extra_bytes) {
  host_pieces.plan = plan->on_host;
  records_.resize(2 * host_pieces.bytes_one_way() + round_up(static_cast<index_t>(extra_bytes), 16));
  host_pieces.records = records_.data();
  pieces = host_pieces;
  if (offsets.backend()->on_host()) return;
  device_records_ = buffer(offsets.backend(), records_.size() + pieces.sum_count() * sizeof(index_t));
  pieces = {plan->on_device, device_records_.data(),
            reinterpret_cast<index_t*>(device_records_.data() + records_.size())};
}

void batch_state::swap_on_device(const operation& op) {
  device_context& device = *plan->device;
  const device_group& all = plan->all;
  const std::size_t bytes = pieces.bytes_one_way();
  const bool directly = all.size() <= record_rounds::most_direct || device.link().is_on_one_node(all);
  const buffer relay(device.backend(), directly ? 0 : record_rounds::scratch_bytes(all.size(), bytes, bytes));
  exchange link(device, op);
  if (directly) {
    std::vector<transfer> transfers;
    for (int peer = 0; peer < all.size(); ++peer) {
      if (peer == all.me) continue;
      transfers.push_back(send_to(peer, as_bytes(pieces.to(peer)), pieces.record_bytes()));
      transfers.push_back(receive_from(peer, as_bytes(pieces.from(peer)), pieces.record_bytes()));
    }
    link.post_uncounted(all, transfers);
  } else {
    const auto copy = [&](const strided_copy& part) { device.backend()->copy(part); };
    record_rounds rounds(all, {pieces.records, bytes}, {pieces.records + bytes, bytes}, relay.data());
    while (const auto round = rounds.next(copy)) link.join(link.post_uncounted(all, *round));
  }
  link.finish();
  device.download(records_.data(), pieces.records, records_.size());
}

void batch_state::swap_records() {
  const device_group& all = plan->all;
  // The size of a record depends on the count of tables.
  const operation op{"embedding_collection::route", plan->types.element, std::nullopt,
                     fingerprint(plan->tables.size(), ticket), collection_advice};
  const std::size_t bytes = host_pieces.bytes_one_way();
  if (!offsets.backend()->on_host()) {
    swap_on_device(op);
  } else if (all.size() > 1) {
    plan->device->exchange_on_host(op, all, {records_.data(), bytes}, {records_.data() + bytes, bytes});
  }
  for (int peer = 0; peer < all.size(); ++peer) {
    require(host_pieces.from(peer)->collection == host_pieces.to(peer)->collection,
            "embedding_collection::route: the collections of devices ", all.me, " and ", peer, " differ; ",
            collection_advice);
  }
  for (int peer = 0; peer < all.size(); ++peer) {
    const batch_header& header = *host_pieces.from(peer);
    if (header.fault.kind != batch_fault::none)
      fail("embedding_collection::route: on device ", peer, ", ", explain(header.fault));
    ticket = std::max(ticket, header.ticket);
    largest = greater(largest, header.largest);
  }
}

std::string batch_state::explain(const batch_fault& fault) const {
  const index_t features = plan->on_host.feature_count;
  switch (fault.kind) {
    case batch_fault::offset_count:
      return concat("there are ", fault.value, " offsets, but ", features, " features need ", features,
                    " for each sample, and one more");
    case batch_fault::weight_count:
      return concat("there are ", fault.value, " weights for ", fault.other, " ids");
    case batch_fault::no_weights:
      return "no weights were given, but a feature is weighted";
    case batch_fault::too_many:
      return concat(fault.value, " ids or lists are over the limit of ", most_ids);
    case batch_fault::offset:
      if (fault.at == 0) return concat("the first offset is ", fault.value, "; it must be 0");
      return concat("offset ", fault.at, " is ", fault.value, ", after ", fault.other, "; offsets cannot decrease");
    case batch_fault::last:
      return concat("the last offset is ", fault.value, ", but there are ", fault.other, " ids");
    case batch_fault::length:
      return concat("sample ", fault.at, " has ", fault.value, " ids for ", plan->name_feature(fault.feature),
                    ", whose length is ", plan->features[fault.feature].length);
    default:
      return concat("sample ", fault.at, " has the id ",
                    plan->types.signed_keys ? concat(fault.value) : concat(static_cast<std::uint64_t>(fault.value)),
                    " for ", plan->name_feature(fault.feature), ", which is outside the ",
                    plan->feature_at(fault.feature).rows, " rows of table \"", plan->features[fault.feature].table,
                    "\"");
  }
}

void batch_state::add_up_pieces() {
  sums_.assign(host_pieces.sum_count(), 0);
  host_pieces.sums = sums_.data();
  for (int which = 0; which < piece_layout::lists; ++which) {
    index_t* sums = host_pieces[which];
    for (index_t i = 0; i < host_pieces.length(which); ++i) sums[i + 1] = sums[i] + host_pieces.term(which, i);
  }
  require(arrivals() <= most_ids, "embedding_collection::route: ", arrivals(),
          " keys come to one device, over the limit of ", most_ids);
  if (offsets.backend()->on_host()) pieces = host_pieces;
}

operation batch_state::operation_for(std::string_view name) const {
  return {name, plan->types.element, std::nullopt, fingerprint(plan->identity(), ticket), collection_advice};
}

operation batch_state::operation_for_step(std::string_view name, std::uint64_t settings) const {
  operation op = operation_for(name);
  op.arguments = fingerprint(op.arguments, settings);
  op.advice =
      "every device must bring a batch from the same call of route, and give each table the same optimiser settings "
      "and count of steps; after a backward that failed on some devices, restore the collection";
  return op;
}

void batch_state::add_pieces(const piece_memory& memory, int peer, interval slots, std::vector<transfer>& to) const {
  const plan_arrays& p = plan->on_host;
  const index_t* bins = host_pieces[memory.of_rows ? piece_layout::wanted_places : piece_layout::wanted_starts];
  const index_t* wire = host_pieces[memory.of_rows ? piece_layout::wire_places : piece_layout::wire_starts];
  const index_t bin = p.bin_of(slots.start, p.positions[peer]);
  const interval out{bins[bin], bins[bin + slots.size()]};
  const interval in{wire[peer * p.slot_count + slots.start], wire[peer * p.slot_count + slots.stop]};
  const index_t bytes = memory.item_bytes;
  if (out.size() > 0) to.push_back(send_to(peer, memory.from + out.start * bytes, out.size() * bytes));
  if (in.size() > 0) to.push_back(receive_from(peer, memory.to + in.start * bytes, in.size() * bytes));
}

void batch_state::send_pieces(const operation& op, const piece_memory& memory) const {
  const plan_arrays& p = plan->on_host;
  std::vector<transfer> transfers;
  for (int distance = 1; distance < p.devices; ++distance) {
    add_pieces(memory, (p.me + distance) % p.devices, {0, p.sharded}, transfers);
    add_pieces(memory, (p.me + distance) % p.devices, {p.sharded, p.slot_count}, transfers);
  }
  exchange link(*plan->device, op);
  link.post(plan->all, transfers);
  link.finish();
}

void batch_state::send_keys(std::byte* to) const {
  send_pieces(operation_for("embedding_collection::route"),
              {false, keys.data(), to, static_cast<index_t>(plan->types.key_bytes)});
}

void batch_state::send_sums(float* sums, std::uint64_t settings) const {
  send_pieces(operation_for_step("embedding_collection::backward", settings), memory_of(sums));
}

interval batch_state::chunk_in(const ring_schedule& schedule, index_t tick, int list, index_t first,
                               index_t element_bytes) const {
  const plan_arrays& p = plan->on_host;
  const index_t* starts = host_pieces[list] + first;
  const index_t* places = host_pieces[list + 1] + first;
  const auto byte_of = [&](index_t key) {
    const index_t slot = std::upper_bound(starts, starts + p.sharded, key) - starts - 1;
    return (places[slot] + (key - starts[slot]) * p.slots[slot].width) * element_bytes;
  };
  const interval chunk = schedule.chunk_of({starts[0], starts[p.sharded]}, tick % schedule.chunks_a_step());
  return {byte_of(chunk.start), byte_of(chunk.stop)};
}

void batch_state::add_sums(const ring_schedule& schedule, index_t tick, float* sums, std::vector<transfer>& to) const {
  const plan_arrays& p = plan->on_host;
  const piece_memory memory = memory_of(sums);
  const auto is_due = [&](int sender, int owner) {
    const int distance = (owner - sender + p.shards) % p.shards;
    return distance != 0 && tick < schedule.ticks() &&
           (distance - 1) / schedule.peers_a_step() == tick / schedule.chunks_a_step();
  };
  for (int distance = 1; distance < p.devices; ++distance) {
    const int peer = (p.me + distance) % p.devices;
    const int position = p.positions[peer];
    if (is_due(p.position, position)) {
      const interval out = chunk_in(schedule, tick, piece_layout::wanted_starts, position * p.sharded, sizeof(float));
      if (out.size() > 0) to.push_back(send_to(peer, memory.from + out.start, out.size()));
    }
    if (is_due(position, p.position)) {
      const interval in = chunk_in(schedule, tick, piece_layout::wire_starts, peer * p.slot_count, sizeof(float));
      if (in.size() > 0) to.push_back(receive_from(peer, memory.to + in.start, in.size()));
    }
    if (tick != 0) continue;
    if (position == p.position) add_pieces(memory, peer, {0, p.sharded}, to);
    add_pieces(memory, peer, {p.sharded, p.slot_count}, to);
  }
}

interval batch_state::asked_by(int device) const {
  const plan_arrays& p = plan->on_host;
  const index_t* starts = host_pieces[piece_layout::wire_starts] + device * p.slot_count;
  return {starts[0], starts[device == p.me ? p.slot_count : p.sharded]};
}

void batch_state::add_rows(const ring_schedule& schedule, index_t tick, std::byte* rows,
                           std::vector<transfer>& to) const {
  const plan_arrays& p = plan->on_host;
  const auto element_bytes = static_cast<index_t>(plan->types.element_bytes);
  const std::byte* served = rows + wanted_elements() * element_bytes;
  schedule.for_each_peer(tick / schedule.chunks_a_step(), [&](int ahead, int behind) {
    const interval out =
        chunk_in(schedule, tick, piece_layout::wire_starts, p.ring[behind] * p.slot_count, element_bytes);
    const interval in = chunk_in(schedule, tick, piece_layout::wanted_starts, ahead * p.sharded, element_bytes);
    if (out.size() > 0) to.push_back(send_to(p.ring[behind], served + out.start, out.size()));
    if (in.size() > 0) to.push_back(receive_from(p.ring[ahead], rows + in.start, in.size()));
  });
}

bag_arrays batch_state::bags() const {
  return {plan->on_device,        samples,
          offsets.as<id_index>(), weights.as<float>(),
          scales.as<float>(),     offsets.backend()->on_host() ? sequence_starts.data() : device_starts.as<index_t>(),
          links.as<id_index>(),   key_rows.as<key_row>()};
}

}  // namespace meshax::detail

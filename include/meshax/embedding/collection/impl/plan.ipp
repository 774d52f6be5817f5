#pragma once

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include <meshax/embedding/collection/plan.hpp>
#include <meshax/embedding/collection/row_spread.hpp>
#include <meshax/embedding/optimizers.hpp>

namespace meshax::detail {

/// The same in every process and every release, since seeds depend on it.
inline std::uint64_t hash_of_name(std::string_view name) {
  std::uint64_t hash = name.size();
  for (const char c : name) hash = fingerprint(hash, static_cast<unsigned char>(c));
  return hash;
}

inline axis_list every_axis_of(const mesh_shape& mesh) {
  axis_list all{};
  for (; all.count < mesh.rank; ++all.count) all.at[all.count] = all.count;
  return all;
}

template <class Config>
index_t index_named(const std::vector<Config>& list, std::string_view name) {
  return std::ranges::find(list, name, &Config::name) - list.begin();
}

collection_plan::collection_plan(const device_state& on, const axis_list& over, const collection_types& given_types,
                                 std::span<const table_config> table_list, std::span<const feature_config> feature_list,
                                 const collection_options& options)
    : cluster_of_devices(on.mesh.devices),
      device(&on.context),
      ring(on.group(over)),
      all(on.group(every_axis_of(on.mesh.shape))),
      types(given_types),
      tables(table_list.begin(), table_list.end()),
      features(feature_list.begin(), feature_list.end()) {
  require(!tables.empty() && !features.empty(), "make_embedding_collection: it needs a table and a feature");
  require(static_cast<std::uint32_t>(ring.size()) <= row_spread::most_shards,
          "make_embedding_collection: ", ring.size(), " shards are over the limit of ", row_spread::most_shards);
  for (index_t t = 0; t < std::ssize(tables); ++t) place_table(t, options);
  const auto replicated = std::ranges::stable_partition(
      slots_, [&](const slot_facts& slot) { return tables[slot.table].placement == table_placement::sharded; });
  on_host.sharded = replicated.begin() - slots_.begin();
  std::vector<id_index> slot_of_table(tables.size());
  for (id_index slot = 0; slot < slots_.size(); ++slot) slot_of_table[slots_[slot].table] = slot;
  for (index_t f = 0; f < std::ssize(features); ++f) add_feature(f, slot_of_table);
  by_slot_.resize(features.size());
  std::iota(by_slot_.begin(), by_slot_.end(), 0U);
  std::ranges::stable_sort(by_slot_, {}, [&](id_index f) { return facts_[f].slot; });
  for (const int member : all.members) positions_.push_back(on.mesh.shape.index(member, over));
  transfers = resolve({options.chunk_rows, options.peers_per_step}, widest * types.element_bytes,
                      device->backend()->on_host(), ring.size());
  publish();
}

void collection_plan::place_table(index_t t, const collection_options& options) {
  constexpr index_t widest_row = (index_t{1} << 24) - 1;
  table_config& table = tables[t];
  require(!table.name.empty(), "make_embedding_collection: table ", t, " has no name");
  require(index_named(tables, table.name) == t, "make_embedding_collection: two tables are named \"", table.name, "\"");
  const std::string prefix = concat("make_embedding_collection: table \"", table.name, "\" ");
  require(table.width >= 1 && table.width <= widest_row, prefix, "has width ", table.width, "; it must be 1 to ",
          widest_row);
  require(table.rows >= 0 && table.rows <= most_declared_rows, prefix, "declares ", table.rows, " rows; give 1 to ",
          most_declared_rows, ", or 0 for a hashed table");
  const bool evicts = table.options.when_full != full_policy::report;
  const bool changes_keys = evicts || table.options.expire_after != 0 || table.options.admit_after != 1;
  require(table.rows == 0 || !changes_keys, prefix, "declares its rows, so it cannot ",
          evicts ? "evict" : "expire or refuse keys", "; give 0 rows for a hashed table");
  if (table.padding_id && types.key_bytes == 4) {
    require(types.signed_keys ? std::in_range<std::int32_t>(*table.padding_id)
                              : std::in_range<std::uint32_t>(*table.padding_id),
            prefix, "has the padding id ", *table.padding_id, ", which its type of key cannot hold");
  }
  require_not_negative("table_options::initial_range", table.options.initial_range);
  if (table.placement == table_placement::automatic) {
    const bool small = table.rows != 0 && table.rows * table.width * types.element_bytes <= options.replicated_bytes;
    table.placement = small ? table_placement::replicated : table_placement::sharded;
  }
  table.options.seed = fingerprint(table.options.seed, hash_of_name(table.name));
  slots_.push_back({static_cast<id_index>(t), static_cast<id_index>(table.width), table.rows != 0});
  narrowest = lesser(narrowest, table.width);
  widest = greater(widest, table.width);
  if (table.width % 4 != 0) widest_odd = greater(widest_odd, table.width);
  any_declared = any_declared || table.rows != 0;
  any_hashed = any_hashed || table.rows == 0;
  any_with_policy = any_with_policy || changes_keys;
}

void collection_plan::add_feature(index_t f, std::span<const id_index> slot_of_table) {
  const feature_config& feature = features[f];
  require(feature.name.empty() || index_named(features, feature.name) == f,
          "make_embedding_collection: two features are named \"", feature.name, "\"");
  const std::string prefix = concat("make_embedding_collection: ", name_feature(f));
  const index_t t = index_named(tables, feature.table);
  require(t < std::ssize(tables), prefix, " names the unknown table \"", feature.table, "\"");
  const table_config& table = tables[t];
  const bool is_sequence = feature.pooling == pooling::sequence;
  require(is_sequence || feature.length == 0, prefix, " has a length, which is only for pooling::sequence");
  const index_t length = is_sequence ? feature.length : 1;
  require(length >= 0 && length <= (most_ids - columns) / table.width, prefix, " has the length ", length,
          "; it cannot be negative, or make more than ", most_ids, " columns");
  const feature_kind pooled = feature.pooling == pooling::mean ? feature_kind::mean : feature_kind::sum;
  const feature_kind apart = length == 0 ? feature_kind::jagged : feature_kind::padded;
  facts_.push_back({.column = columns,
                    .rows = table.rows,
                    .padding = table.padding_id.value_or(0),
                    .slot = slot_of_table[t],
                    .width = static_cast<id_index>(table.width),
                    .length = static_cast<id_index>(length),
                    .kind = is_sequence ? apart : pooled,
                    .weighted = feature.weighted,
                    .has_padding = table.padding_id.has_value()});
  if (table.width % 4 == 0) {
    any_in_fours = true;
    fours_are_aligned = fours_are_aligned && (length == 0 ? !any_odd_jagged_ : columns % 4 == 0);
  } else if (length == 0) {
    any_odd_jagged_ = true;
  }
  columns += length * table.width;
  const index_t parts = device->backend()->on_host() ? 0 : length * ceil_div(table.width, 4);
  for (id_index number = 0; number < parts; ++number) matrix_parts_.push_back({static_cast<id_index>(f), number});
  any_weighted = any_weighted || feature.weighted;
  any_mean = any_mean || feature.pooling == pooling::mean;
  any_jagged = any_jagged || length == 0;
}

void collection_plan::publish() {
  on_host = {.features = facts_.data(),
             .by_slot = by_slot_.data(),
             .slots = slots_.data(),
             .matrix_parts = matrix_parts_.data(),
             .positions = positions_.data(),
             .ring = ring.members.begin(),
             .feature_count = std::ssize(features),
             .slot_count = std::ssize(tables),
             .sharded = on_host.sharded,
             .shards = ring.size(),
             .devices = all.size(),
             .me = all.me,
             .position = ring.me,
             .piece_slack = device->backend()->on_host() ? 0 : 3};
  on_device = on_host;
  const auto upload = [&]<class Item>(const Item*& items, std::size_t count) {
    const buffer& copy = uploaded_.emplace_back(device->backend(), count * sizeof(Item));
    device->upload(copy.data(), as_bytes(items), copy.bytes());
    items = copy.as<Item>();
  };
  if (!device->backend()->on_host()) {
    upload(on_device.features, facts_.size());
    upload(on_device.by_slot, by_slot_.size());
    upload(on_device.slots, slots_.size());
    upload(on_device.matrix_parts, matrix_parts_.size());
    upload(on_device.positions, positions_.size());
    upload(on_device.ring, ring.members.size());
  }

  std::uint64_t kind = fingerprint(hash_of_name(types.element), hash_of_name(types.optimizer), types.key_bytes,
                                   transfers.chunk_rows, transfers.peers_per_step);
  for (const int position : positions_) kind = fingerprint(kind, position);
  for (const table_config& table : tables) {
    const table_options& set = table.options;
    kind = fingerprint(kind, table.width, table.rows, table.placement, set.seed, set.when_full,
                       std::bit_cast<std::uint32_t>(set.initial_range), set.max_bytes);
  }
  for (const feature_facts& f : facts_)
    kind = fingerprint(kind, f.slot, f.length, f.kind, f.weighted, f.has_padding, f.padding);
  for (const feature_config& feature : features) kind = fingerprint(kind, hash_of_name(feature.name));
  mark_ = std::make_shared<ring_mark>(ring_mark{kind});
  std::erase_if(notes_of(*device).rings, [](const std::weak_ptr<ring_mark>& other) { return other.expired(); });
  notes_of(*device).rings.emplace_back(mark_);
}

std::uint64_t collection_plan::identity() const {
  index_t earlier = 0;
  for (const std::weak_ptr<ring_mark>& each : notes_of(*device).rings) {
    const std::shared_ptr<ring_mark> other = each.lock();
    if (other == mark_) break;
    if (other != nullptr && other->kind == mark_->kind) ++earlier;
  }
  return fingerprint(mark_->kind, earlier);
}

const feature_facts& collection_plan::feature_at(index_t feature) const {
  require(feature >= 0 && feature < std::ssize(facts_), "embedding_collection: there is no feature ", feature,
          " among ", facts_.size());
  return facts_[feature];
}

index_t collection_plan::feature_named(std::string_view name) const {
  const index_t found = index_named(features, name);
  require(!name.empty() && found < std::ssize(features), "embedding_collection: no feature is named \"", name, "\"");
  return found;
}

index_t collection_plan::table_named(std::string_view name) const {
  const index_t found = index_named(tables, name);
  require(found < std::ssize(tables), "embedding_collection: no table is named \"", name, "\"");
  return found;
}

std::string collection_plan::name_feature(index_t feature) const {
  const std::string& name = features[feature].name;
  return name.empty() ? concat("feature ", feature) : concat("feature \"", name, "\"");
}

std::string collection_plan::describe() const {
  std::string text;
  for (const table_config& table : tables) {
    const bool sharded = table.placement == table_placement::sharded;
    text += concat(table.name, ": ", table.rows == 0 ? "hashed" : concat(table.rows), " rows of width ", table.width,
                   sharded ? concat(", sharded over ", ring.size()) : concat(", replicated on ", all.size()),
                   (sharded ? ring : all).size() == 1 ? " device" : " devices");
    text += sharded && all.size() > ring.size() ? concat(", in ", all.size() / ring.size(), " replicas\n") : "\n";
  }
  return text;
}

}  // namespace meshax::detail

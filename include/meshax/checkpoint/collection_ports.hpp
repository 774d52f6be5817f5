#pragma once

// The ports of an embedding_collection's tables. A table with declared rows is saved as a hashed one is, with its ids
// as keys, so either kind restores into the other, whatever the placement.

#include <cstring>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <meshax/checkpoint/collection_item.hpp>
#include <meshax/checkpoint/typed_table_port.hpp>
#include <meshax/embedding/collection/row_spread.hpp>

namespace meshax::detail {

template <class T>
concept table_collection = requires(const T& collection) {
  typename T::table_type;
  collection.tables();
};

template <class Key>
struct list_ids_step {
  row_spread spread;
  std::uint32_t position;
  Key* ids;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    ids[i] = static_cast<Key>(spread.id_at(static_cast<std::uint32_t>(i), position));
  }
};

template <class Key>
struct place_ids_step {
  row_spread spread;
  const Key* ids;
  id_index* rows;

  MESHAX_HOST_DEVICE void operator()(index_t i) const { rows[i] = spread.local(static_cast<std::uint32_t>(ids[i])); }
};

/// All but where the keys live, for a table with declared rows.
template <class Collection>
class declared_port : public table_port {
  using key = typename Collection::key_type;
  using value = typename Collection::value_type;
  using platform_type = typename Collection::platform_type;
  using optimizer_type = typename Collection::optimizer_type;

 public:
  declared_port(typename Collection::table_type& table, std::shared_ptr<device_backend> backend)
      : table_(table), backend_(std::move(backend)) {}

  std::string_view optimizer() const override { return optimizer_type::name; }
  index_t max_size() const override { return std::numeric_limits<index_t>::max(); }
  bool evicts() const override { return false; }

  index_t steps() const override {
    require(!part().half_stepped, "table ", in_quotes(part().config.name), half_step);
    require(rows_alone() || !part().steps_lost, "table ", in_quotes(part().config.name),
            " was restored without the count of steps that its optimiser depends on; call its set_steps");
    return rows_alone() ? 0 : table_.steps();
  }

  std::vector<table_column> columns() const override {
    return columns_of(data_type_of<key>(), data_type_of<value>(), part().config.width, part().state_width());
  }

  std::vector<block_state> blocks() const override {
    const index_t size = table_.size();
    const block_state ids = allocate_block(backend_, make_dims(size), sizeof(key));
    for_each_item<platform_type>(*backend_, size,
                                 list_ids_step<key>{part().spread(), static_cast<std::uint32_t>(part().position),
                                                    reinterpret_cast<key*>(ids.data)});
    return {ids,
            {backend_, nullptr, part().rows.data(), make_dims(size, part().config.width), sizeof(value)},
            {backend_, nullptr, part().state.data(), make_dims(size, part().state_width()), sizeof(float)}};
  }

  block_state last_uses() const override { return no_uses(backend_, table_.size()); }
  void set_last_uses(const block_state& /*keys*/, const block_state& /*times*/, std::uint64_t /*latest*/) override {}
  void reserve(index_t /*entries*/) override {}

  /// The rows and state that the checkpoint lacks are as in a new table.
  void reset(std::optional<index_t> steps) override {
    part().initialise();
    table_.set_steps(steps.value_or(0));
    part().steps_lost = !steps && counts_steps<optimizer_type>;
  }

  void assign(const std::vector<block_state>& blocks) override {
    const index_t count = blocks[0].shape[0];
    const buffer places(backend_, count * sizeof(id_index));
    for_each_item<platform_type>(
        *backend_, count,
        place_ids_step<key>{part().spread(), reinterpret_cast<const key*>(blocks[0].data), places.as<id_index>()});
    const auto scatter = [&](const block_state& from, const buffer& to) {
      const auto bytes = static_cast<index_t>(from.shape[1] * from.element_bytes);
      move_rows<platform_type>(*backend_,
                               {{to.data(), bytes, places.as<id_index>()}, {from.data, bytes}, count, bytes});
    };
    scatter(blocks[1], part().rows);
    if (!rows_alone() && part().state_width() != 0) scatter(blocks[2], part().state);
  }

 private:
  auto& part() const { return access::state(table_); }

  typename Collection::table_type& table_;
  std::shared_ptr<device_backend> backend_;
};

/// Adds where the keys live to a hashed_port or a declared_port.
template <class Collection, class Base>
class collection_port final : public Base {
  using key = typename Collection::key_type;

 public:
  template <class Stored>
  collection_port(Stored& stored, const typename Collection::table_type& table, const device_context& device,
                  const device_group& ring, bool alone)
      : Base(stored, device.backend()),
        placed_(table),
        group_(access::state(table).shards == 1 ? device_group{{device.id()}} : ring),
        alone_(alone) {}

  const device_group& group() const override { return group_; }
  bool rows_alone() const override { return alone_; }
  bool trains_as_one() const override { return true; }
  std::optional<std::string> stray_key() const override { return std::nullopt; }

  void find_owners(device_context& /*device*/, const std::byte* keys, std::span<index_t> owners) const override {
    const auto& part = access::state(placed_);
    const index_t rows = part.config.rows;
    for (index_t& owner : owners) {
      key id = 0;
      std::memcpy(&id, std::exchange(keys, keys + sizeof(key)), sizeof(key));
      if (rows != 0 && static_cast<std::uint64_t>(id) >= static_cast<std::uint64_t>(rows)) {
        fail(restore_call, ": the saved id ", id, " is outside the ", rows, " rows that table ",
             in_quotes(part.config.name), " declares");
      }
      owner = part.owner(id);
    }
  }

 private:
  const typename Collection::table_type& placed_;
  device_group group_;
  bool alone_;
};

/// Adds one more local device's ports to `all`.
template <class Collection>
void collect_tables(Collection& collection, const device_context& device, bool alone,
                    std::vector<collected_table>& all) {
  const auto& plan = access::state(collection).plan();
  require(plan.device == &device, "a checkpoint item gives a device the collection of another device");
  if (all.empty()) {
    for (const auto& table : collection.tables()) all.push_back({table.config().name, table.config().rows});
  }
  bool same = all.size() == collection.tables().size();
  for (std::size_t t = 0; t < all.size() && same; ++t) {
    auto& table = collection.tables()[t];
    auto& hashed = access::state(table).hashed;
    if (hashed) {
      using port = collection_port<Collection, hashed_port<std::remove_reference_t<decltype(*hashed)>>>;
      all[t].ports.push_back(std::make_shared<port>(*hashed, table, device, plan.ring, alone));
    } else {
      using port = collection_port<Collection, declared_port<Collection>>;
      all[t].ports.push_back(std::make_shared<port>(table, table, device, plan.ring, alone));
    }
    all[t].steps.push_back(table.steps());
    same = table.config().name == all[t].name && table.config().rows == all[t].declared_rows &&
           all[t].ports.back()->group().size() == all[t].ports[0]->group().size();
  }
  require(same, "the collections of a checkpoint item have different tables on different devices");
}

}  // namespace meshax::detail

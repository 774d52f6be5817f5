#pragma once

// The ports of an embedding_collection's tables. A table with declared rows is saved as a hashed one is, with its ids
// as keys, so either kind restores into the other, whatever the placement.

#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <meshax/checkpoint/collection_item.hpp>
#include <meshax/checkpoint/typed_table_port.hpp>
#include <meshax/embedding/collection_table.hpp>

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
  const id_index* rows;
  Key* ids;

  MESHAX_HOST_DEVICE void operator()(index_t i) const { ids[i] = static_cast<Key>(spread.id_at(rows[i], position)); }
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
class declared_port : public platform_port<typename Collection::platform_type> {
  using key = typename Collection::key_type;
  using value = typename Collection::value_type;
  using platform_type = typename Collection::platform_type;
  using optimizer_type = typename Collection::optimizer_type;

 public:
  declared_port(typename Collection::table_type& table, device_context& device)
      : platform_port<platform_type>(device), table_(table) {}

  std::string_view optimizer() const override { return optimizer_type::name; }
  index_t max_size() const override { return std::numeric_limits<index_t>::max(); }
  index_t size() const override { return table_.size(); }

  index_t steps() const override {
    require(!part().half_stepped, "table ", in_quotes(part().config.name), half_step);
    require(this->rows_alone() || !part().steps_lost, "table ", in_quotes(part().config.name),
            " was restored without the count of steps that its optimiser depends on; call its set_steps");
    return this->rows_alone() ? 0 : table_.steps();
  }

  table_columns columns() const override {
    return this->columns_of(data_type_of<key>(), data_type_of<value>(), part().config.width, part().state_width());
  }

  void contains(const block_state& /*keys*/, const block_state& flags) const override {
    this->backend().fill(flags.data, 1, flags.bytes());
  }

  restore_mark& mark() const override { return part().restored; }
  std::uint64_t wear() const override { return fingerprint(table_.steps(), part().half_stepped); }
  void reserve(index_t /*entries*/) override {}
  void clear() override { part().initialise(); }

  void set_steps(std::optional<index_t> steps) override {
    table_.set_steps(steps.value_or(0));
    part().steps_lost = !steps && counts_steps<optimizer_type>;
  }

  void assign(const std::vector<block_state>& blocks) override {
    const index_t count = blocks[0].shape[0];
    const buffer places(this->device().backend(), count * sizeof(id_index));
    for_each_item<platform_type>(
        this->backend(), count,
        place_ids_step<key>{part().spread(), reinterpret_cast<const key*>(blocks[0].data), places.as<id_index>()});
    for (std::size_t c = 1; c < blocks.size(); ++c) {
      const segmented_rows to = rows_of(c == 1 ? entry_part::row : entry_part::state);
      move_rows<platform_type>(
          this->backend(),
          {pick_rows<std::byte>(to, places.as<id_index>()), {blocks[c].data, to.stride}, count, to.stride});
    }
  }

  /// Those rows start again, as they would in a restore that lacked them.
  void erase(const block_state& keys) override {
    const table_config& config = part().config;
    std::vector<key> ids(keys.shape[0]);
    this->device().download(as_bytes(ids.data()), keys.data, keys.bytes());
    const record_initialiser<value> initialise{{config.width}, config.options.seed, config.options.initial_range, 0};
    const table_columns all = columns();
    const index_t piece = greater(1, (index_t{1} << 18) / config.width);
    for (index_t first = 0; first < std::ssize(ids); first += piece) {
      const auto some = std::span(ids).subspan(first, lesser(piece, std::ssize(ids) - first));
      std::vector<value> rows(some.size() * config.width);
      for (std::size_t i = 0; i < some.size(); ++i)
        initialise(static_cast<std::uint64_t>(some[i]), as_bytes(&rows[i * config.width]), 0, 1);
      const std::vector<float> state(some.size() * part().state_width(), initial_state(part().optimizer));
      const std::array values{std::as_bytes(some), std::as_bytes(std::span(rows)), std::as_bytes(std::span(state))};
      std::vector<block_state> blocks(all.size());
      for (std::size_t c = 0; c < all.size(); ++c) blocks[c] = this->lend(all[c], values[c]);
      assign(blocks);
    }
  }

 protected:
  segmented_rows rows_of(entry_part which) const override {
    if (which == entry_part::row) return {part().rows.data(), part().config.width * index_t{sizeof(value)}};
    return {part().state.data(), part().state_width() * index_t{sizeof(float)}};
  }

  void copy_out(const table_column& column, const id_index* entries, index_t count, std::byte* to) const override {
    if (column.part != entry_part::key) return platform_port<platform_type>::copy_out(column, entries, count, to);
    for_each_item<platform_type>(this->backend(), count,
                                 list_ids_step<key>{part().spread(), static_cast<std::uint32_t>(part().position),
                                                    entries, reinterpret_cast<key*>(to)});
  }

 private:
  auto& part() const { return access::state(table_); }

  typename Collection::table_type& table_;
};

/// Adds where the keys live to a hashed_port or a declared_port.
template <class Collection, class Base>
class collection_port final : public Base {
  using key = typename Collection::key_type;

 public:
  template <class Stored>
  collection_port(Stored& stored, Collection& collection, const typename Collection::table_type& table,
                  device_context& device, bool alone)
      : Base(stored, device),
        collection_(collection),
        placed_(table),
        group_(access::state(table).shards == 1 ? device_group{{device.id()}} : access::state(collection).plan().ring),
        alone_(alone) {}

  const device_group& group() const override { return group_; }
  bool rows_alone() const override { return alone_; }
  bool trains_as_one() const override { return true; }
  std::optional<std::string> stray_key() const override { return std::nullopt; }

  void break_off() override { access::state(collection_).break_off(); }

  void find_owners(const std::byte* keys, std::span<index_t> owners) const override {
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
  Collection& collection_;
  const typename Collection::table_type& placed_;
  device_group group_;
  bool alone_;
};

/// Adds one more local device's ports to `all`.
template <class Collection>
void collect_tables(Collection& collection, device_context& device, bool alone, std::vector<collected_table>& all) {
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
      all[t].ports.push_back(std::make_shared<port>(*hashed, collection, table, device, alone));
    } else {
      using port = collection_port<Collection, declared_port<Collection>>;
      all[t].ports.push_back(std::make_shared<port>(table, collection, table, device, alone));
    }
    all[t].steps.push_back(table.steps());
    same = table.config().name == all[t].name && table.config().rows == all[t].declared_rows &&
           all[t].ports.back()->group().size() == all[t].ports[0]->group().size();
  }
  require(same, "the collections of a checkpoint item have different tables on different devices");
}

}  // namespace meshax::detail

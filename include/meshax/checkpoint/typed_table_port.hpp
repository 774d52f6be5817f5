#pragma once

// The ports of an embedding_table.

#include <memory>
#include <type_traits>

#include <meshax/checkpoint/table_port.hpp>
#include <meshax/core/call_on.hpp>
#include <meshax/embedding/embedding_table.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// All but where the keys live.
template <class Table>
class hashed_port : public table_port {
  using key = typename Table::key_type;
  using value = typename Table::value_type;
  using optimizer_type = typename Table::optimizer_type;

 public:
  hashed_port(Table& table, std::shared_ptr<device_backend> backend) : table_(table), backend_(std::move(backend)) {}

  std::string_view optimizer() const override { return optimizer_type::name; }
  index_t steps() const override {
    table_.require_whole();
    return rows_alone() ? 0 : table_.known_steps();
  }
  index_t max_size() const override { return table_.max_size(); }
  bool evicts() const override { return !rows_alone() && table_.options().when_full != full_policy::report; }

  std::vector<table_column> columns() const override {
    return columns_of(data_type_of<key>(), data_type_of<value>(), table_.width(), table_.state_width());
  }

  std::vector<block_state> blocks() const override {
    const record_layout layout = record_layout::of(table_.width(), sizeof(value), table_.state_width());
    return {
        gathered(key_column, 0, make_dims(table_.size()), sizeof(key)),
        gathered(record_column, 0, make_dims(table_.size(), table_.width()), sizeof(value)),
        gathered(record_column, layout.state_offset, make_dims(table_.size(), table_.state_width()), sizeof(float))};
  }

  block_state last_uses() const override {
    const index_t size = table_.size();
    return evicts() ? gathered(use_column, 0, make_dims(size), sizeof(std::uint64_t)) : no_uses(backend_, size);
  }

  void reserve(index_t entries) override { table_.reserve(entries); }

  void reset(std::optional<index_t> steps) override {
    table_.clear();
    table_.set_steps(steps.value_or(0));
    table_.steps_lost_ = !steps && counts_steps<optimizer_type>;
  }

  void assign(const std::vector<block_state>& blocks) override {
    const view<const key, 1> keys = view_as<key, 1>(blocks[0]);
    const view<const value, 2> rows = view_as<value, 2>(blocks[1]);
    if (rows_alone() || table_.state_width() == 0) {
      table_.assign(keys, rows);
    } else {
      table_.assign(keys, rows, view_as<float, 2>(blocks[2]));
    }
  }

  void set_last_uses(const block_state& keys, const block_state& times, std::uint64_t latest) override {
    access::state(table_).set_uses(reinterpret_cast<const key*>(keys.data),
                                   reinterpret_cast<const std::uint64_t*>(times.data), 1, keys.shape[0], latest);
  }

 protected:
  block_state gathered(entry_column column, index_t offset, const dims& shape, std::size_t element_bytes) const {
    const auto& entries = access::state(table_).entries();
    block_state all = allocate_block(backend_, shape, element_bytes);
    const index_t bytes = (shape.rank == 1 ? 1 : shape[1]) * static_cast<index_t>(element_bytes);
    for (const auto& run : entries.runs({0, shape[0]})) {
      table_.move({{all.data + run.entries.start * bytes, bytes},
                   {run.columns[column] + offset, entries.column(column).stride},
                   run.entries.size(),
                   bytes});
    }
    return all;
  }

  template <class T, std::size_t Rank>
  static view<const T, Rank> view_as(const block_state& values) {
    return make_view<Rank>(reinterpret_cast<const T*>(values.data), values.shape);
  }

  Table& table_;
  std::shared_ptr<device_backend> backend_;
};

template <bool OnHost, class Key, class Partitioner>
struct find_owner_step {
  const Key* keys;
  index_t* owners;
  int devices;
  held_function<OnHost, Partitioner> partitioner;

  MESHAX_HOST_DEVICE void operator()(index_t i) const {
    owners[i] = static_cast<index_t>(call_on<OnHost>(partitioner, keys[i], devices));
  }
};

template <class Table, class Ring>
class typed_table_port final : public hashed_port<Table> {
  using key = typename Table::key_type;
  using platform_type = typename Table::platform_type;
  using hashed_port<Table>::table_;
  using hashed_port<Table>::backend_;
  static_assert(std::is_same_v<key, typename Ring::key_type>,
                "meshax: a checkpoint item needs the ring that routes to the table, with the same type of key");

 public:
  typed_table_port(Table& table, const Ring& ring, std::shared_ptr<device_backend> backend)
      : hashed_port<Table>(table, std::move(backend)), ring_(ring) {
    require(access::state(table).device().backend() == backend_ && access::state(ring).device->backend() == backend_,
            "a checkpoint item gives a device the table or the ring of another device");
  }

  const device_group& group() const override { return access::state(ring_).group; }

  /// A partitioner runs on the device, and may read its memory.
  void find_owners(device_context& device, const std::byte* keys, std::span<index_t> owners) const override {
    const auto& partitioner = access::state(ring_).partitioner;
    using step = find_owner_step<platform_type::on_host, key, std::remove_cvref_t<decltype(partitioner)>>;
    const index_t batch = lesser(std::ssize(owners), index_t{1} << 20);
    const buffer given(backend_, batch * sizeof(key));
    const buffer found(backend_, batch * sizeof(index_t));
    const host_call_scope scope;
    for (index_t first = 0; first < std::ssize(owners); first += batch) {
      const index_t count = lesser(batch, std::ssize(owners) - first);
      device.upload(given.data(), keys + first * sizeof(key), count * sizeof(key));
      for_each_item<platform_type>(*backend_, count,
                                   step{given.as<key>(), found.as<index_t>(), ring_.size(), partitioner});
      device.download(as_bytes(&owners[first]), found.data(), count * sizeof(index_t));
    }
  }

  std::optional<std::string> stray_key() const override {
    return access::state(table_).stray_key(access::state(ring_));
  }

  void reset(std::optional<index_t> steps) override {
    hashed_port<Table>::reset(steps);
    access::state(table_).meet_ring(access::state(ring_), /*inserts=*/true);
  }

 private:
  const Ring& ring_;
};

}  // namespace meshax::detail

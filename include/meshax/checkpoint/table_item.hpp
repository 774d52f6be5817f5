#pragma once

// Lets a checkpoint_item name embedding tables.

#include <functional>
#include <memory>
#include <type_traits>

#include <meshax/checkpoint/restore_table.hpp>
#include <meshax/checkpoint/save_table.hpp>
#include <meshax/core/call_on.hpp>
#include <meshax/embedding/embedding_table.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/primitives/for_each.hpp>
#include <meshax/runtime/per_device.hpp>

namespace meshax::detail {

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
class typed_table_port final : public table_port {
  using key = typename Table::key_type;
  using value = typename Table::value_type;
  using platform_type = typename Table::platform_type;
  using optimizer_type = typename Table::optimizer_type;
  static_assert(std::is_same_v<key, typename Ring::key_type>,
                "meshax: a checkpoint item needs the ring that routes to the table, with the same type of key");

 public:
  typed_table_port(Table& table, const Ring& ring, std::shared_ptr<device_backend> backend)
      : table_(table), ring_(ring), backend_(std::move(backend)) {
    require(access::state(table).device().backend() == backend_ && access::state(ring).device->backend() == backend_,
            "a checkpoint item gives a device the table or the ring of another device");
  }

  std::string_view optimizer() const override { return optimizer_type::name; }
  const device_group& group() const override { return access::state(ring_).group; }
  index_t steps() const override { return table_.known_steps(); }
  index_t max_size() const override { return table_.max_size(); }
  bool evicts() const override { return table_.options().when_full == full_policy::evict; }

  std::vector<table_column> columns() const override {
    std::vector<table_column> all{{".keys", data_type_of<key>()}, {".rows", data_type_of<value>(), table_.width()}};
    if (table_.state_width() != 0) all.push_back({".state", data_type_of<float>(), table_.state_width()});
    return all;
  }

  std::vector<block_state> blocks() const override {
    const index_t size = table_.size();
    const auto arrays = access::state(table_).arrays();
    const record_layout layout = record_layout::of(table_.width(), sizeof(value), table_.state_width());
    const auto in_records = [&](index_t offset, std::size_t bytes) {
      return block_state{backend_, nullptr, size == 0 ? nullptr : arrays.records + offset,
                         make_dims(size, layout.bytes / static_cast<index_t>(bytes)), bytes};
    };
    return {{backend_, nullptr, as_bytes(arrays.keys), make_dims(size), sizeof(key)},
            in_records(0, sizeof(value)),
            in_records(layout.state_offset, sizeof(float))};
  }

  block_state last_uses() const override {
    const dims shape = make_dims(table_.size());
    if (evicts())
      return {backend_, nullptr, as_bytes(access::state(table_).arrays().last_use), shape, sizeof(std::uint64_t)};
    block_state zeros = allocate_block(backend_, shape, sizeof(std::uint64_t));
    if (shape[0] > 0) backend_->fill(zeros.data, 0, byte_size(shape, sizeof(std::uint64_t)));
    return zeros;
  }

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
    const index_t size = table_.size();
    return find_stray(access::state(ring_), as_bytes(access::state(table_).arrays().keys), {0, size}, group().me);
  }

  void reserve(index_t entries) override { table_.reserve(entries); }

  void reset(std::optional<index_t> steps) override {
    table_.clear();
    table_.set_steps(steps.value_or(0));
    table_.steps_lost_ = !steps && counts_steps<optimizer_type>;
    access::state(table_).meet_ring(access::state(ring_), /*inserts=*/true);
  }

  void assign(const std::vector<block_state>& blocks) override {
    const view<const key, 1> keys = view_as<key, 1>(blocks[0]);
    const view<const value, 2> rows = view_as<value, 2>(blocks[1]);
    if constexpr (state_width_of<optimizer_type>(1) == 0) {
      table_.assign(keys, rows);
    } else {
      table_.assign(keys, rows, view_as<float, 2>(blocks[2]));
    }
  }

  void set_last_uses(const block_state& keys, const block_state& times, std::uint64_t latest) override {
    access::state(table_).set_last_uses(reinterpret_cast<const key*>(keys.data),
                                        reinterpret_cast<const std::uint64_t*>(times.data), keys.shape[0], latest);
  }

 private:
  template <class T, std::size_t Rank>
  static view<const T, Rank> view_as(const block_state& values) {
    return make_view<Rank>(reinterpret_cast<const T*>(values.data), values.shape);
  }

  Table& table_;
  const Ring& ring_;
  std::shared_ptr<device_backend> backend_;
};

MESHAX_INLINE item_state table_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                                    const std::function<table_ports()>& ports);

/// Returns a function that finds `values` wherever they have moved to.
template <class T>
auto values_finder(const per_device<T>& values, const std::string& name) {
  return [variable = following_ref<per_device<T>>(values, access::trail(values)), devices = access::devices(values),
          name]() -> per_device<T>& {
    const per_device<T>* found = variable.get();
    require(found != nullptr && access::devices(*found) == devices, "the tables or rings of ", in_quotes(name),
            " have been destroyed, moved from or put on other devices since their checkpoint item was made");
    // An item of constant tables cannot restore, so nothing writes through this.
    return const_cast<per_device<T>&>(*found);
  };
}

template <class Held>
struct item_maker<per_device<Held>> {
  static constexpr bool exists = true;

  template <class Tables, class Ring>
  static item_state make(std::string name, Tables& tables, const per_device<Ring>& rings) {
    require(access::devices(tables) == access::devices(rings), "the tables and the rings of ", in_quotes(name),
            " were built on different devices");
    const auto ring_at = [find = values_finder(rings, name)](int id) -> const Ring& { return find()[id]; };
    return from_getters(std::move(name), tables, std::identity{}, ring_at);
  }

  template <class Tables, class Ring>
  static item_state make(std::string, Tables&, per_device<Ring>&&) = delete;  // Name the rings first.

  template <class Holder, std::invocable<Held&> TableOf, std::invocable<Held&> RingOf>
  static item_state make(std::string name, Holder& holder, TableOf table_of, RingOf ring_of) {
    const auto ring_at = [find = values_finder(holder, name), ring_of](int id) -> auto& {
      return std::invoke(ring_of, find()[id]);
    };
    return from_getters(std::move(name), holder, table_of, ring_at);
  }

  template <class Tables>
  static item_state make(std::string /*name*/, Tables& /*tables*/) {
    static_assert(sizeof(Tables) == 0,
                  "meshax: a checkpoint needs a table's rings to know where its keys live: {name, tables, rings}");
    return {};
  }

 private:
  template <class Holder, class TableOf, class RingAt>
  static item_state from_getters(std::string name, Holder& holder, TableOf table_of, RingAt ring_at) {
    const std::shared_ptr<cluster> devices = access::devices(holder);
    require(devices != nullptr, "the tables of ", in_quotes(name), " were moved from");
    const auto find = values_finder(holder, name);
    return table_item(std::move(name), devices, !std::is_const_v<Holder>, [find, devices, table_of, ring_at] {
      per_device<Held>& values = find();
      using port = typed_table_port<std::remove_reference_t<std::invoke_result_t<const TableOf&, Held&>>,
                                    std::remove_cvref_t<decltype(ring_at(0))>>;
      table_ports ports;
      for (int i = 0; i < devices->local_size(); ++i) {
        const int id = devices->first_local() + i;
        ports.push_back(
            std::make_shared<port>(std::invoke(table_of, values[id]), ring_at(id), devices->local(i).backend()));
      }
      return ports;
    });
  }
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_item.ipp>
#endif

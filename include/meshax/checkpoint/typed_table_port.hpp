#pragma once

// The ports of an embedding_table.

#include <memory>
#include <type_traits>

#include <meshax/checkpoint/platform_port.hpp>
#include <meshax/core/call_on.hpp>
#include <meshax/embedding/embedding_table.hpp>
#include <meshax/lookup/ring.hpp>
#include <meshax/primitives/for_each.hpp>

namespace meshax::detail {

/// All but where the keys live.
template <class Table>
class hashed_port : public platform_port<typename Table::platform_type> {
  using key = typename Table::key_type;
  using value = typename Table::value_type;
  using optimizer_type = typename Table::optimizer_type;

 public:
  hashed_port(Table& table, device_context& device)
      : platform_port<typename Table::platform_type>(device), table_(table) {}

  std::string_view optimizer() const override { return optimizer_type::name; }
  index_t steps() const override {
    table_.require_whole();
    return this->rows_alone() ? 0 : table_.known_steps();
  }
  index_t size() const override { return table_.size(); }
  index_t max_size() const override { return table_.max_size(); }

  table_columns columns() const override {
    return this->columns_of(data_type_of<key>(), data_type_of<value>(), table_.width(), table_.state_width());
  }

  int use_words() const override {
    return this->rows_alone() ? 0 : static_cast<int>(records().limits().use_bytes / sizeof(std::uint64_t));
  }

  table_clocks clocks() const override {
    const auto& admission = records().admission();
    return {records().order().clocks, admission.clock, admission.cells().bytes() / sizeof(std::uint64_t)};
  }

  void set_clocks(const table_clocks& to) override {
    records().order().clocks = static_cast<const use_clocks&>(to);
    records().admission().clock = static_cast<const admission_clock&>(to);
  }

  std::byte* admission_cells() const override { return records().admission().cells().data(); }

  void set_uses(const block_state& keys, const block_state& words) override {
    records().set_uses(reinterpret_cast<const key*>(keys.data), reinterpret_cast<const std::uint64_t*>(words.data),
                       words.shape[1], keys.shape[0]);
  }

  void contains(const block_state& keys, const block_state& flags) const override {
    table_.contains(view_as<key, 1>(keys), into(view<bool, 1>(reinterpret_cast<bool*>(flags.data), flags.shape[0])));
  }

  restore_mark& mark() const override { return table_.restored_; }
  std::uint64_t wear() const override {
    table_.require_whole();
    return fingerprint(table_.steps(), table_.size(), records().version());
  }

  void reserve(index_t entries) override { table_.reserve(entries); }
  void clear() override { table_.clear(); }

  void set_steps(std::optional<index_t> steps) override {
    table_.set_steps(steps.value_or(0));
    table_.steps_lost_ = !steps && counts_steps<optimizer_type>;
  }

  void assign(const std::vector<block_state>& blocks) override {
    const view<const key, 1> keys = view_as<key, 1>(blocks[0]);
    const view<const value, 2> rows = view_as<value, 2>(blocks[1]);
    if (blocks.size() == 2) {
      table_.assign(keys, rows);
    } else {
      table_.assign(keys, rows, view_as<float, 2>(blocks[2]));
    }
  }

  void erase(const block_state& keys) override { table_.erase(view_as<key, 1>(keys)); }
  void break_off() override { table_.half_stepped_ = true; }

 protected:
  auto& records() const { return access::state(table_); }

  segmented_rows rows_of(entry_part part) const override {
    const auto& entries = records().entries();
    if (part == entry_part::key) return entries.column(key_column);
    if (part == entry_part::row || part == entry_part::state)
      return entries.column(record_column).from_byte(part == entry_part::row ? 0 : table_.layout_.state_offset);
    return entries.column(use_column).from_byte(part == entry_part::last_use ? 0 : sizeof(std::uint64_t));
  }

  template <class T, std::size_t Rank>
  static view<const T, Rank> view_as(const block_state& values) {
    return make_view<Rank>(reinterpret_cast<const T*>(values.data), values.shape);
  }

  Table& table_;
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
  static_assert(std::is_same_v<key, typename Ring::key_type>,
                "meshax: a checkpoint item needs the ring that routes to the table, with the same type of key");

 public:
  typed_table_port(Table& table, const Ring& ring, device_context& device)
      : hashed_port<Table>(table, device), ring_(ring) {
    require(access::state(table).device().backend() == device.backend() &&
                access::state(ring).device->backend() == device.backend(),
            "a checkpoint item gives a device the table or the ring of another device");
  }

  const device_group& group() const override { return access::state(ring_).group; }

  /// A partitioner runs on the device, and may read its memory.
  void find_owners(const std::byte* keys, std::span<index_t> owners) const override {
    const auto& partitioner = access::state(ring_).partitioner;
    using step = find_owner_step<platform_type::on_host, key, std::remove_cvref_t<decltype(partitioner)>>;
    if (owners.empty()) return;
    device_context& device = this->device();
    const buffer given(device.backend(), owners.size() * sizeof(key));
    const buffer found(device.backend(), owners.size_bytes());
    const host_call_scope scope;
    device.upload(given.data(), keys, given.bytes());
    for_each_item<platform_type>(*device.backend(), std::ssize(owners),
                                 step{given.as<key>(), found.as<index_t>(), ring_.size(), partitioner});
    device.download(as_bytes(owners.data()), found.data(), found.bytes());
  }

  std::optional<std::string> stray_key() const override {
    return access::state(table_).stray_key(access::state(ring_));
  }

  void adopt_ring() override { access::state(table_).meet_ring(access::state(ring_), /*inserts=*/true); }

 private:
  const Ring& ring_;
};

}  // namespace meshax::detail

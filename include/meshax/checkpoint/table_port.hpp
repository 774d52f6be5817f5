#pragma once

// An embedding table as checkpoints see it: up to four ragged arrays, free of the table's types.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/item.hpp>

namespace meshax::detail {

/// Keys, rows, optimiser state or times of last use.
struct table_column {
  std::string_view suffix;
  data_type type;
  index_t width = 0;  // 0 for an array of rank 1

  dims shape(index_t entries) const { return width == 0 ? make_dims(entries) : make_dims(entries, width); }
  index_t bytes() const { return greater(1, width) * static_cast<index_t>(type.bytes); }
};

/// The order of use. Only a table that evicts has one, so it is not among a port's columns.
inline constexpr table_column last_use_column{".last_use", find_data_type<std::uint64_t>()};

/// In place of an optimiser's name, for a table that was saved as rows alone.
inline constexpr std::string_view no_optimizer = "none";

/// One device's table and ring. Call it on that device's thread.
class table_port {
 public:
  virtual ~table_port() = default;

  virtual std::string_view optimizer() const = 0;
  virtual std::vector<table_column> columns() const = 0;
  virtual const device_group& group() const = 0;
  virtual index_t steps() const = 0;
  virtual index_t max_size() const = 0;
  virtual bool evicts() const = 0;

  /// Whether it shows only keys and rows, as a table with no state, steps or order of use would.
  virtual bool rows_alone() const { return false; }

  /// Whether the sets of tables are equal by construction, so that a save need not compare them.
  virtual bool trains_as_one() const { return false; }

  /// The table's own memory, for each column. Rows are as long as a record.
  virtual std::vector<block_state> blocks() const = 0;

  /// The same for last_use_column. A table that does not evict gives zeros.
  virtual block_state last_uses() const = 0;

  /// Each key's position on the ring. Both are host memory.
  virtual void find_owners(device_context& device, const std::byte* keys, std::span<index_t> owners) const = 0;

  /// One of the table's keys that the ring gives to another device. Blocks.
  virtual std::optional<std::string> stray_key() const = 0;

  virtual void reserve(index_t entries) = 0;
  virtual void reset(std::optional<index_t> steps) = 0;
  virtual void assign(const std::vector<block_state>& columns) = 0;
  virtual void set_last_uses(const block_state& keys, const block_state& times, std::uint64_t latest) = 0;

 protected:
  std::vector<table_column> columns_of(const data_type& key, const data_type& value, index_t width,
                                       index_t state_width) const {
    std::vector<table_column> all{{".keys", key}, {".rows", value, width}};
    if (state_width != 0 && !rows_alone()) all.push_back({".state", find_data_type<float>(), state_width});
    return all;
  }

  static block_state no_uses(const std::shared_ptr<device_backend>& backend, index_t entries) {
    block_state zeros = allocate_block(backend, make_dims(entries), sizeof(std::uint64_t));
    if (entries > 0) backend->fill(zeros.data, 0, zeros.bytes());
    return zeros;
  }
};

using table_ports = std::vector<std::shared_ptr<table_port>>;  // one for each local device

}  // namespace meshax::detail

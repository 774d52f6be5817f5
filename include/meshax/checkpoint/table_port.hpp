#pragma once

// An embedding table as checkpoints see it: columns of entries, and some clocks, free of the table's types.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/item.hpp>
#include <meshax/checkpoint/table_clocks.hpp>
#include <meshax/embedding/table/restore_mark.hpp>
#include <meshax/primitives/id_index.hpp>

namespace meshax::detail {

enum class entry_part : std::uint8_t { key, row, state, last_use, tally };

struct table_column {
  entry_part part;
  data_type type;
  index_t width = 0;  // 0 for an array of rank 1

  dims shape(index_t entries) const { return width == 0 ? make_dims(entries) : make_dims(entries, width); }
  index_t bytes() const { return greater(1, width) * static_cast<index_t>(type.bytes); }

  /// Of its array's name.
  MESHAX_INLINE std::string_view suffix() const;

  friend bool operator==(const table_column&, const table_column&) = default;
};

using table_columns = std::vector<table_column>;  // the keys first

/// Adds those of a key's use: none, its time, or also its tally.
MESHAX_INLINE table_columns with_uses(table_columns columns, int use_words);

/// In place of an optimiser's name, for a table that was saved as rows alone.
inline constexpr std::string_view no_optimizer = "none";

/// Equal entries have equal digests, and others all but never do.
struct entry_digests {
  std::uint64_t record;  // the row and its state
  std::uint64_t use;
};

/// One device's table and ring. Call it on that device's thread. Entries are numbered from 0 to size() - 1, and blocks
/// are in the device's memory.
class table_port {
 public:
  explicit table_port(device_context& device) : device_(&device) {}
  virtual ~table_port() = default;

  device_context& device() const { return *device_; }

  virtual std::string_view optimizer() const = 0;

  /// Keys, rows and any state.
  virtual table_columns columns() const = 0;

  virtual const device_group& group() const = 0;
  virtual index_t steps() const = 0;
  virtual index_t size() const = 0;
  virtual index_t max_size() const = 0;

  /// Whether it shows only keys and rows, as a table with no state, steps or policy would.
  virtual bool rows_alone() const { return false; }

  /// Whether the sets of tables are equal by construction, so that a save need not compare them.
  virtual bool trains_as_one() const { return false; }

  std::string_view saved_optimizer() const { return rows_alone() ? no_optimizer : optimizer(); }

  // Only a hashed table can have a policy.
  virtual int use_words() const { return 0; }
  virtual table_clocks clocks() const { return {}; }
  virtual void set_clocks(const table_clocks& /*clocks*/) {}
  virtual std::byte* admission_cells() const { return nullptr; }

  /// `words` has a row of one or two for each key. It skips the keys that the table lacks.
  virtual void set_uses(const block_state& /*keys*/, const block_state& /*words*/) {}

  /// Nothing if they decide nothing.
  MESHAX_INLINE std::optional<table_clocks> clocks_to_save() const;

  /// A copy of one column of some entries. Uses that the table does not keep are zeros.
  MESHAX_INLINE block_state gather(const table_column& column, std::span<const id_index> entries) const;
  MESHAX_INLINE block_state gather(const table_column& column, interval entries) const;

  /// Calls `visit(entry, key's bits, digests)` for each entry in turn. Blocks.
  MESHAX_INLINE void for_each_digest(function_ref<void(id_index, std::uint64_t, const entry_digests&)> visit) const;

  /// A block of that column, from host memory.
  MESHAX_INLINE block_state upload(const table_column& column, std::span<const std::byte> values) const;

  /// The same, but on a CPU it is a view of `values`, which is only to be read.
  MESHAX_INLINE block_state lend(const table_column& column, std::span<const std::byte> values) const;

  /// Each key's position on the ring. Both are host memory.
  virtual void find_owners(const std::byte* keys, std::span<index_t> owners) const = 0;

  /// One of the table's keys that the ring gives to another device. Blocks.
  virtual std::optional<std::string> stray_key() const = 0;

  /// Throws if there is such a key. From then on, the table refuses other rings.
  virtual void adopt_ring() {}

  /// Writes a byte for each key, which is 1 if the table has it.
  virtual void contains(const block_state& keys, const block_state& flags) const = 0;

  virtual restore_mark& mark() const = 0;

  /// As in restore_mark.
  virtual std::uint64_t wear() const = 0;

  virtual void reserve(index_t entries) = 0;

  /// Leaves the entries as in a new table.
  virtual void clear() = 0;

  virtual void set_steps(std::optional<index_t> steps) = 0;
  virtual void assign(const std::vector<block_state>& columns) = 0;
  virtual void erase(const block_state& keys) = 0;

  /// The table refuses use until it is restored. Any thread may call it while the device is idle.
  virtual void break_off() = 0;

 protected:
  MESHAX_INLINE table_columns columns_of(const data_type& key, const data_type& value, index_t width,
                                         index_t state_width) const;

  // These take device memory.
  virtual void copy_out(const table_column& column, const id_index* entries, index_t count, std::byte* to) const = 0;
  virtual void digest(interval entries, entry_digests* to) const = 0;

 private:
  device_context* device_;
};

using table_ports = std::vector<std::shared_ptr<table_port>>;  // one for each local device

/// The bits of one in a list of keys of 4 or 8 bytes.
inline std::uint64_t key_bits(const std::byte* keys, index_t i, std::size_t key_bytes) {
  return key_bytes == 8 ? load_bytes<std::uint64_t>(keys + 8 * i) : load_bytes<std::uint32_t>(keys + 4 * i);
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/table_port.ipp>
#endif

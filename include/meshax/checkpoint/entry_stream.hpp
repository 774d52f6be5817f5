#pragma once

// Reads saved tables a piece at a time, and hands each entry to its owner. Memory does not grow with the tables.

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include <meshax/checkpoint/first_failure.hpp>
#include <meshax/checkpoint/stored_table.hpp>

namespace meshax::detail {

/// Some of a list's entries, in host memory.
struct entry_batch {
  std::vector<std::vector<std::byte>> columns;
  index_t count = 0;

  std::uint64_t word(std::size_t column, index_t i) const { return load_bytes<std::uint64_t>(&columns[column][8 * i]); }
  MESHAX_INLINE entry_batch select(std::span<const index_t> entries) const;
};

/// What one device does with one table's entries. Whatever the pass, they reach it in the same order.
class table_pass {
 public:
  table_pass(table_port& port, const stored_table& stored) : port_(port), stored_(stored) {}
  virtual ~table_pass() = default;

  const table_port& port() const { return port_; }
  const stored_table& stored() const { return stored_; }

  /// Before a batch that this device has read goes to its owners. It may replace all columns but the keys.
  virtual void prepare(const stored_list& /*list*/, entry_batch& /*batch*/) {}

  virtual void begin() = 0;
  virtual void take(const stored_list& list, const entry_batch& batch) = 0;
  virtual void end() = 0;

 protected:
  table_port& port_;
  const stored_table& stored_;
};

/// A table's part in a stream.
struct streamed_table {
  std::unique_ptr<table_pass> pass;

  /// What any device reads of it. All cut their lists into as many pieces, so that they keep in step.
  std::span<const stored_table> sets;
};

enum class entry_routes : std::uint8_t {
  in_place,  // No device talks to another, and the stream stops at the first entry that belongs elsewhere.
  exchanged,
};

/// Returns false if it stopped at such an entry. It also stops, on all devices that talk, once `failure` is set on one.
/// Collective if the entries are exchanged.
MESHAX_INLINE bool stream_entries(device_context& device, const operation& op, const device_group& everyone,
                                  std::span<const streamed_table> tables, entry_routes routes, first_failure& failure);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/entry_stream.ipp>
#endif

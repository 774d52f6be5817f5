#pragma once

// Drives a table with host vectors.

#include <cstdint>
#include <functional>
#include <vector>

#include <meshax/embedding.hpp>

#include "support/machine.hpp"

namespace test {

using line_device = mx::device<line_mesh>;
using key_list = std::vector<std::int64_t>;
using floats = std::vector<float>;

/// Runs `body` on each device. With one device, it may use Catch's assertions: the caller's thread only waits.
inline void on_each(const line_mesh& mesh, const std::function<void(line_device&)>& body) {
  mx::shard_map<>(mesh, [&](line_device& device) { body(device); })();
}

template <class T>
auto upload_rows(line_device& device, const floats& values, mx::index_t rows, mx::index_t width) {
  std::vector<T> converted;
  for (const float value : values) converted.push_back(static_cast<T>(value));
  return mx::to_device(device, matrix(converted, rows, width));
}

template <class Block>
floats download_rows(line_device& device, const Block& rows) {
  floats result;
  for (const auto value : mx::to_host(device, rows)) result.push_back(static_cast<float>(value));
  return result;
}

template <class Table>
floats find(line_device& device, Table& table, const key_list& keys, bool insert = false) {
  const auto rows = mx::empty<typename Table::value_type>(device, std::ssize(keys), table.width());
  const auto asked = mx::to_device(device, keys);
  insert ? table.find_or_insert(asked, mx::into(rows)) : table.find(asked, mx::into(rows));
  return download_rows(device, rows);
}

template <class Table>
floats insert(line_device& device, Table& table, const key_list& keys) {
  return find(device, table, keys, true);
}

template <class Table>
void assign(line_device& device, Table& table, const key_list& keys, const floats& rows) {
  table.assign(mx::to_device(device, keys),
               upload_rows<typename Table::value_type>(device, rows, std::ssize(keys), table.width()));
}

template <class Table>
void update(line_device& device, Table& table, const key_list& keys, const floats& gradients) {
  table.update(mx::to_device(device, keys), upload_rows<float>(device, gradients, std::ssize(keys), table.width()));
}

/// Those of `keys` that the table has.
template <class Table>
key_list present(line_device& device, const Table& table, const key_list& keys) {
  const auto flags = mx::empty<bool>(device, std::ssize(keys));
  table.contains(mx::to_device(device, keys), mx::into(flags));
  const auto found = mx::to_host(device, flags);
  key_list result;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (found(i)) result.push_back(keys[i]);
  }
  return result;
}

/// A cap under which a float table of width 1 holds exactly `keys` keys.
inline mx::table_options capped(std::size_t keys, mx::full_policy policy) {
  return {.max_bytes = keys * (policy == mx::full_policy::evict ? 52 : 44), .when_full = policy};
}

template <class T = float, class Optimizer = mx::sgd>
auto make_table(line_device& device, mx::index_t width, const mx::table_options& options = {},
                const Optimizer& optimizer = {}) {
  return mx::make_embedding_table<std::int64_t, T>(device, width, optimizer, options);
}

}  // namespace test

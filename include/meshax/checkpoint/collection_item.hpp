#pragma once

// An embedding_collection in a checkpoint, free of its types: a saved table for each of its tables.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <meshax/checkpoint/table_port.hpp>

namespace meshax {
namespace detail {

struct rows_alone_tag {};

/// One of a collection's tables on the local devices.
struct collected_table {
  std::string name;
  index_t declared_rows;  // or zero
  table_ports ports;
  std::vector<index_t> steps;  // on each device
};

/// `tables` gives them as they are now.
MESHAX_INLINE item_state collection_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                                         const std::function<std::vector<collected_table>()>& tables);

}  // namespace detail

/// As the last part of a collection's checkpoint_item: saves or restores its keys and rows, and nothing of its
/// optimiser.
inline constexpr detail::rows_alone_tag rows_alone{};

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/collection_item.ipp>
#endif

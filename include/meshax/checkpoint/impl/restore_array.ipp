#pragma once

#include <meshax/checkpoint/restore_array.hpp>

namespace meshax::detail {

stored_array describe_as(const stored_folder& from, const std::string& name, const data_type& type) {
  stored_array array = from.describe(name);
  require(array.type == type, from.path_of(name), " holds ", array.type.name, ", but the restore asks for ", type.name);
  return array;
}

void check_fits_in_memory(std::size_t bytes, std::string_view where) {
  const auto installed = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  require(bytes <= installed, where, " needs ", bytes, " bytes in this process, over the limit of its machine's ",
          installed, " bytes of memory");
}

void check_fits_in_memory(const cluster& devices, const placement& where, const data_type& type,
                          std::string_view path) {
  std::size_t bytes = 0;
  for (int i = 0; i < devices.local_size(); ++i) {
    bytes += byte_size(where.box_of(devices.first_local() + i).shape, type.bytes);
  }
  check_fits_in_memory(bytes, path);
}

host_bytes read_to_host(const stored_array& array, const box& part) {
  host_bytes data = allocate_host(byte_size(part.shape, array.type.bytes));
  array_reader(array).read({part, data.get(), array.type.bytes});
  return data;
}

void read_to_device(device_context& device, const stored_array& array, const box& part, const block_state& to) {
  device.count_host_copy(to.bytes(), 0);
  if (device.backend()->on_host()) return array_reader(array).read({part, to.data, to.element_bytes});
  if (part.empty()) return;
  dims band = array.shape;
  if (band.rank > 0) {
    const auto row_bytes = static_cast<index_t>(byte_size(part.shape.with(0, 1), to.element_bytes));
    band[0] = round_up(ceil_div(index_t{16} << 20, row_bytes), array.chunk_shape[0]);
  }
  host_scratch staged;
  array_reader reader(array);
  for_each_tile(part, band, [&](const dims& /*position*/, const box& tile) {
    const box rows = intersect(tile, part);
    const std::size_t bytes = byte_size(rows.shape, to.element_bytes);
    std::byte* data = staged.reserve(bytes);
    reader.read({rows, data, to.element_bytes});
    device.upload(to.at(relative_to(rows, part)).data, data, bytes);
  });
}

ragged_lengths lengths_to_restore(const stored_folder& from, const std::string& name, const sharding& cut,
                                  const dims& shape) {
  ragged_lengths all;
  for (int d = 0; d < cut.rank; ++d) {
    if (!cut.ragged[d]) continue;
    std::vector<index_t>& lengths = all.emplace_back();
    if (from.contents() != nullptr) lengths = from.contents()->arrays.at(name).lengths[d];
    if (std::ssize(lengths) == cut.blocks(d)) continue;
    lengths.clear();
    for (int b = 0; b < cut.blocks(d); ++b) lengths.push_back(block_interval(shape[d], cut.blocks(d), b).size());
  }
  return all;
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>

#include <meshax/checkpoint/restore_array.hpp>

namespace meshax::detail {

stored_array describe_as(const stored_folder& from, const std::string& name, const data_type& type,
                         const restore_options& options) {
  stored_array array = from.describe(name);
  if (array.type == type) return array;
  const bool floats = are_both_floats(array.type, type);
  const bool packed = array.type != array.stored_type();
  require(floats && options.convert_floats, from.path_of(name), " holds ", array.type.name,
          packed ? concat(", packed by scale_factor and add_offset as ", array.stored_type().name) : "",
          ", but the restore asks for ", type.name, floats ? "; to convert it, pass {.convert_floats = true}" : "");
  if (!array.conversion) array.conversion = element_conversion{array.type};
  array.type = type;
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

std::optional<dims> band_for(const zarr_array& array, const box& part, std::size_t most_bytes) {
  const auto fits = [&](const dims& tile) {
    return static_cast<index_t>(most_bytes /
                                byte_size(intersect(whole(tile), whole(part.shape)).shape, array.type.bytes));
  };
  dims band = array.chunk_shape;
  for (const shard_layout& level : array.shards) {
    if (fits(band) == 0) band = level.inner_shape;
  }
  if (fits(band) == 0 && array.codecs.seekable()) std::fill_n(band.at, band.rank, 1);
  if (fits(band) == 0) return std::nullopt;
  for (int d = band.rank - 1; d >= 0; --d) {
    const index_t times = fits(band);
    band[d] = times >= ceil_div(part.shape[d], band[d]) ? array.shape[d] : times * band[d];
  }
  return band;
}

void read_to_device(device_context& device, const stored_array& array, const box& part, const block_state& to,
                    std::size_t band_bytes) {
  const std::size_t element_bytes = to.element_bytes;
  if (part.empty()) return;
  const auto upload = [&](const host_box& piece) {
    const dims& shape = piece.part.shape;
    const std::size_t bytes = byte_size(shape, element_bytes);
    strided_copy spread = plan_copy(to.at(relative_to(piece.part, part)),
                                    {nullptr, dense_strides(shape, element_bytes)}, shape, element_bytes);
    if (spread.contiguous()) return device.upload(spread.to, piece.data, bytes);
    const block_state dense = allocate_block(device.backend(), shape, element_bytes);
    device.upload(dense.data, piece.data, bytes);
    spread.from = dense.data;
    device.backend()->copy(spread);
  };
  const std::optional<dims> band = band_for(array, part, band_bytes);
  if (!band) return array_reader(array, upload).read({part, nullptr, element_bytes});
  host_scratch staged;
  array_reader reader(array);
  for_each_tile(part, *band, [&](const dims& /*position*/, const box& tile) {
    const box inside = intersect(tile, part);
    const host_box piece{inside, staged.reserve(byte_size(inside.shape, element_bytes)), element_bytes};
    reader.read(piece);
    upload(piece);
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

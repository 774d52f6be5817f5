#pragma once

// From a stored array to the devices' blocks.

#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include <meshax/array/shard.hpp>
#include <meshax/checkpoint/restore_options.hpp>
#include <meshax/checkpoint/stored_folder.hpp>
#include <meshax/checkpoint/zarr/array_reader.hpp>
#include <meshax/runtime/disagreement.hpp>

namespace meshax::detail {

MESHAX_INLINE stored_array describe_as(const stored_folder& from, const std::string& name, const data_type& type,
                                       const restore_options& options);

/// The system would grant such a request, and kill the process when the pages are touched.
MESHAX_INLINE void check_fits_in_memory(std::size_t bytes, std::string_view where);

MESHAX_INLINE void check_fits_in_memory(const cluster& devices, const placement& where, const data_type& type,
                                        std::string_view path);

/// The largest tile of at most `most_bytes` in which `part` can be read without decoding anything twice. Nothing if
/// even one chunk is larger.
MESHAX_INLINE std::optional<dims> band_for(const zarr_array& array, const box& part, std::size_t most_bytes);

/// A GPU's block goes through the host in bands, or else piece by piece as a chunk is decoded.
MESHAX_INLINE void read_to_device(device_context& device, const stored_array& array, const box& part,
                                  const block_state& to, std::size_t band_bytes = std::size_t{16} << 20);

/// A ragged dimension gets its saved lengths back if it has as many blocks as it had, and is cut evenly otherwise.
MESHAX_INLINE ragged_lengths lengths_to_restore(const stored_folder& from, const std::string& name, const sharding& cut,
                                                const dims& shape);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/restore_array.ipp>
#endif

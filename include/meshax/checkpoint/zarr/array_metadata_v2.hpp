#pragma once

// The .zarray and .zattrs of one Zarr v2 array.

#include <string_view>

#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

MESHAX_INLINE zarr_array parse_zarr_v2_array(std::string_view text, std::string_view where,
                                             std::string_view attributes_text = "{}",
                                             std::string_view attributes_where = "");

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/array_metadata_v2.ipp>
#endif

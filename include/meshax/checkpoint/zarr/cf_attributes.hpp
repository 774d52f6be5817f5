#pragma once

// xarray follows the CF conventions, in which an array's attributes can change what its stored numbers mean.

#include <optional>

#include <meshax/checkpoint/conversion.hpp>
#include <meshax/checkpoint/json.hpp>

namespace meshax::detail {

/// Nothing if the numbers mean what they say. `fill` is Zarr v2's fill value, which xarray takes for `_FillValue`.
MESHAX_INLINE std::optional<element_conversion> cf_conversion(const json_field& attributes, const data_type& stored,
                                                              const std::optional<json_field>& fill);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/zarr/impl/cf_attributes.ipp>
#endif

#pragma once

// The arrays of a checkpoint that Orbax wrote: one tree, or a step that has several items.

#include <memory>
#include <string>

#include <meshax/checkpoint/array_catalog.hpp>

namespace meshax::detail {

/// Null if the folder has no trace of Orbax.
MESHAX_INLINE std::shared_ptr<const array_catalog> open_orbax(const std::string& path);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/orbax_catalog.ipp>
#endif

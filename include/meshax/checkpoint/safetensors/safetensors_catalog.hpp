#pragma once

// The tensors of a safetensors file, or of the shards that an index file lists.

#include <filesystem>
#include <memory>

#include <meshax/checkpoint/array_catalog.hpp>

namespace meshax::detail {

/// `path` is a file of either kind.
MESHAX_INLINE std::shared_ptr<const array_catalog> open_safetensors_file(const std::filesystem::path& path);

/// Picks the file as Hugging Face's libraries do. Null if the folder has none.
MESHAX_INLINE std::shared_ptr<const array_catalog> open_safetensors_folder(const std::filesystem::path& folder);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/safetensors/impl/safetensors_catalog.ipp>
#endif

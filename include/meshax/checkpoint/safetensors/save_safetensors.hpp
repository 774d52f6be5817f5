#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>

#include <meshax/checkpoint/item.hpp>

namespace meshax {

struct safetensors_options {
  /// The caller's own notes, as UTF-8 text, for every file's header. All processes must give the same.
  std::map<std::string, std::string> metadata{};

  /// The most data in one file of a folder. A larger array gets a file of its own.
  std::size_t shard_bytes = 5'000'000'000;
};

/// Writes one file if `path` ends in ".safetensors". Otherwise it writes a folder, with model.safetensors or with
/// shards and their index. Either appears whole or not at all, and never overwrites. Collective; blocks until it is
/// durable. If one process fails, all throw.
MESHAX_INLINE void save_safetensors(const std::filesystem::path& path, const checkpoint_items& items,
                                    const safetensors_options& options = {});

}  // namespace meshax

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/safetensors/impl/save_safetensors.ipp>
#endif

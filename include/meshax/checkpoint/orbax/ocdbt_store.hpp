#pragma once

// The latest version of an OCDBT database, in which Orbax keeps its arrays. Each process writes a database of its own
// in a subfolder; the one at the top lists all their keys, and points into their files.

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <meshax/checkpoint/orbax/ocdbt_tree.hpp>

namespace meshax::detail {

/// Reads a node only when a key leads to it.
class ocdbt_store final : public key_store {
 public:
  /// `top` lists the names at the top of `files`.
  MESHAX_INLINE ocdbt_store(std::shared_ptr<const key_store> files, const std::vector<std::string>& top);

  MESHAX_INLINE std::string where(const std::string& key) const override;
  MESHAX_INLINE std::optional<stored_value> find(const std::string& key) const override;

 private:
  using node_id = std::tuple<std::string, std::size_t, std::uint64_t, std::uint64_t, int>;

  MESHAX_INLINE stored_value open_file(const std::string& path, const std::string& for_what) const;
  MESHAX_INLINE std::shared_ptr<const ocdbt_node> node_at(const ocdbt_place& place, int height) const;

  std::shared_ptr<const key_store> files_;
  ocdbt_manifest manifest_;
  mutable std::mutex mutex_;
  mutable std::map<node_id, std::shared_ptr<const ocdbt_node>> cached_;
  mutable std::size_t cached_bytes_ = 0;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/ocdbt_store.ipp>
#endif

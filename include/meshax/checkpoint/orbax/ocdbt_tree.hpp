#pragma once

// OCDBT's manifest, which points to the root of a B+tree, and that tree's nodes.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/orbax/ocdbt_record.hpp>

namespace meshax::detail {

/// A range of a data file.
struct ocdbt_place {
  std::string path;            // from the top of the database
  std::size_t base_bytes = 0;  // so much of it also comes before the paths that a node in this place gives
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// The data files that a manifest or a node refers to by number.
class ocdbt_files {
 public:
  ocdbt_files() = default;
  MESHAX_INLINE ocdbt_files(ocdbt_cursor& in, std::string base);

  MESHAX_INLINE ocdbt_cursor::column read_numbers(ocdbt_cursor& in, std::size_t count) const;
  MESHAX_INLINE ocdbt_place place(std::size_t number, std::uint64_t offset, std::uint64_t size) const;
  std::size_t bytes() const { return paths_.bytes() + base_bytes_.size() * sizeof(std::uint64_t); }

 private:
  std::string base_;
  ocdbt_cursor::column base_bytes_;
  packed_strings paths_;
};

struct ocdbt_manifest {
  std::string uuid;
  bool numbered = false;            // the versions are in manifest.NUMBER instead
  std::optional<ocdbt_place> root;  // of the latest version; none if that has no keys
  int root_height = 0;
};

MESHAX_INLINE ocdbt_manifest read_ocdbt_manifest(const stored_value& stored);

class ocdbt_node {
 public:
  /// `height` is 0 for a leaf, and `base` comes before the node's paths. Its parent gives both.
  MESHAX_INLINE ocdbt_node(const stored_value& stored, int height, std::string base);

  /// The entry of a leaf that has `key`, or the child that would. For a child, it drops from `key` what the child's
  /// keys leave out.
  MESHAX_INLINE std::optional<std::size_t> find(std::string_view& key) const;

  /// Of a child or a value. None for a value that lies in this node.
  MESHAX_INLINE std::optional<ocdbt_place> place(std::size_t entry) const;
  MESHAX_INLINE stored_value inline_value(std::size_t entry, std::string where) const;

  MESHAX_INLINE std::size_t bytes() const;

 private:
  static constexpr std::uint64_t no_file = ~std::uint64_t{0};

  MESHAX_INLINE void read_values(ocdbt_cursor& in, std::string_view where);

  int height_;
  ocdbt_files files_;
  packed_strings keys_;
  ocdbt_cursor::column omitted_;  // for each child, how many bytes of its key begin all the keys below it
  ocdbt_cursor::column file_numbers_;
  ocdbt_cursor::column offsets_;
  ocdbt_cursor::column sizes_;
  stored_value inline_values_{"", ""};
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/orbax/impl/ocdbt_tree.ipp>
#endif

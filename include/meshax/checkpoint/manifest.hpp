#pragma once

// The file at the top of a checkpoint: the Zarr group, with our manifest among its attributes.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/checkpoint/array_catalog.hpp>
#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>

namespace meshax::detail {

// The parts of a saved table's names, after its own.
inline constexpr std::string_view changed_list = ".changed";
inline constexpr std::string_view removed_list = ".removed";
inline constexpr std::string_view used_list = ".used";
inline constexpr std::string_view admission_array = ".admission";

using text_map = std::map<std::string, std::string>;

struct manifest_array {
  data_type type;
  dims shape;
  dims chunk_shape;
  std::vector<std::vector<index_t>> lengths;   // for each dimension, its blocks' lengths if it was ragged
  std::optional<std::uint32_t> chunks_crc32c;  // of the array's list of checksums; none in version 1
};

/// Tells a save from any other, also of the same step. The checksum covers every chunk's, and that of a delta's base.
struct save_identity {
  index_t step = 0;
  std::uint32_t checksum = 0;

  friend bool operator==(const save_identity&, const save_identity&) = default;
};

struct manifest {
  index_t step = 0;
  text_map metadata;
  std::map<std::string, manifest_array> arrays;
  std::map<std::string, text_map> tables;
  text_map empty{};  // the trees' empty containers, each a "List" or a "Dict"
  dotted_paths paths{};
  std::uint32_t checksum = 0;           // once it is parsed or finished
  std::optional<save_identity> base{};  // of a delta

  save_identity identity() const { return {step, checksum}; }
};

inline constexpr std::string_view plain_group_text = "{\"zarr_format\":3,\"node_type\":\"group\"}\n";

/// A manifest's text with gaps for the checksums, which are known only once the chunks are written.
class manifest_draft {
 public:
  manifest_draft() = default;
  explicit MESHAX_INLINE manifest_draft(const manifest& contents);

  /// The most bytes that the file can have.
  MESHAX_INLINE std::size_t longest() const;

  /// Takes `chunks_crc32c` of each array, and nothing else, from `contents`, and sets its checksum.
  MESHAX_INLINE std::string finish(manifest& contents) const;

 private:
  static constexpr std::string_view head = R"({"zarr_format":3,"node_type":"group","attributes":{"meshax":)";

  // The fields are sorted, and "crc32c" lies between "arrays" and the rest.
  std::string arrays_;
  std::vector<std::size_t> gaps_;  // in `arrays_`
  std::string rest_;
};

MESHAX_INLINE text_map parse_text_map(const json_field& object);
MESHAX_INLINE manifest_array parse_manifest_array(const json_field& entry, index_t version);

/// Nothing for an array, or for a group that someone else wrote.
MESHAX_INLINE std::optional<manifest> parse_manifest(std::string_view text, std::string_view where);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/manifest.ipp>
#endif

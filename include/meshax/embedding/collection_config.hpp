#pragma once

// What describes an embedding_collection. These are plain values, so they can be read from a file at run time.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <meshax/embedding/table_options.hpp>
#include <meshax/lookup/bags.hpp>

namespace meshax {

enum class table_placement {
  automatic,   // replicated if its declared rows fit collection_options::replicated_bytes, and otherwise sharded
  sharded,     // each key lives at one position along the collection's axes
  replicated,  // every device has every key
};

struct table_config {
  std::string name;
  index_t width = 0;

  /// If not zero, the ids are 0 to rows - 1 and index an array. Otherwise any id is valid, in a hash table that grows.
  index_t rows = 0;

  /// An id that stands for none: it adds nothing, does not count in a mean, and is not trained. It may lie outside the
  /// declared rows.
  std::optional<std::int64_t> padding_id{};

  table_placement placement = table_placement::automatic;

  /// For one device's part. The seed is mixed with the table's name.
  table_options options{};
};

struct feature_config {
  /// Optional, for column_of and for errors.
  std::string name{};
  std::string table;

  /// A one-hot feature is a sum whose lists have one id.
  meshax::pooling pooling = meshax::pooling::sum;

  /// Whether each row is multiplied by its id's weight.
  bool weighted = false;

  /// For a sequence. If not zero, its rows lie side by side in `length * width` columns of the matrix, with zeros after
  /// the last, and a longer list is an error. If zero, it has no columns, and a row for each id among the `sequences`.
  index_t length = 0;
};

struct collection_options {
  /// The most bytes of rows in a table that is replicated automatically.
  std::size_t replicated_bytes = std::size_t{256} << 10;

  /// As in ring_options, for the transfer of rows.
  index_t chunk_rows = 0;
  int peers_per_step = 0;
};

}  // namespace meshax

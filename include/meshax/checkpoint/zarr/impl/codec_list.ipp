#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/zarr/codec_list.hpp>

namespace meshax::detail {

dimension_order dimension_order::then(const dims& permutation) const {
  const dims both = transposes() ? dimension_order{permutation}.to_stored(outermost_first) : permutation;
  return {std::is_sorted(both.at, both.at + both.rank) ? dims{} : both};
}

dims dimension_order::reversal(int rank) {
  dims permutation{rank};
  for (int d = 0; d < rank; ++d) permutation[d] = rank - 1 - d;
  return permutation;
}

dims dimension_order::to_stored(const dims& values) const {
  dims stored = values;
  for (int d = 0; d < outermost_first.rank; ++d) stored[d] = values.at[outermost_first[d]];
  return stored;
}

dims dimension_order::to_array(const dims& values) const {
  dims array = values;
  for (int d = 0; d < outermost_first.rank; ++d) array.at[outermost_first[d]] = values[d];
  return array;
}

dims grid_of(const dims& shape, const dims& chunk_shape) {
  dims grid = shape;
  for (int d = 0; d < grid.rank; ++d) grid[d] = ceil_div(shape[d], chunk_shape[d]);
  return grid;
}

dims parse_chunk_shape(const json_field& field, const dims& shape) {
  dims chunk = field.extents();
  field.check(chunk.rank == shape.rank, "the chunk shape ", chunk, " has another rank than the shape ", shape);
  for (int d = 0; d < chunk.rank; ++d) {
    field.check(chunk[d] > 0 || shape[d] == 0, "the chunk shape ", chunk, " has an extent of zero");
    chunk[d] = greater(1, chunk[d]);
  }
  return chunk;
}

const std::string& extension_name(const json_field& field) {
  return field.value().is_string() ? field.text() : field["name"].text();
}

std::string extension_setting(const json_field& field, std::string_view key, std::string_view otherwise) {
  const std::optional<json_field> settings = field.value().is_string() ? std::nullopt : field.find("configuration");
  return settings ? settings->text_or(key, otherwise) : std::string(otherwise);
}

compression compression_named(std::string_view name) {
  constexpr std::string_view of_version_2 = "numcodecs.";
  if (name.starts_with(of_version_2)) name.remove_prefix(of_version_2.size());
  if (name == "zstd") return compression::zstd;
  if (name == "gzip" || name == "zlib") return compression::deflate;
  return name == "blosc" ? compression::blosc : compression::none;
}

inline dims parse_permutation(const json_field& field, int rank) {
  const dims permutation = field.extents();
  const dims all = dimension_order::reversal(rank);
  field.expect(permutation.rank == rank && std::is_permutation(all.at, all.at + rank, permutation.at),
               concat("a permutation of the ", rank, " dimensions, for the codec \"transpose\""));
  return permutation;
}

inline shard_layout parse_shard_layout(const json_field& settings, const dims& shape, const dimension_order& order) {
  shard_layout layout{order.to_array(parse_chunk_shape(settings["chunk_shape"], order.to_stored(shape))), order};
  for (int d = 0; d < shape.rank; ++d) {
    settings.check(shape[d] % layout.inner_shape[d] == 0, "inner chunks of shape ", layout.inner_shape,
                   " do not tile a shard of shape ", shape);
  }
  const dims grid = grid_of(shape, layout.inner_shape);
  settings.check(within_limit(grid, 1, max_chunks_in_shard), "inner chunks of shape ", layout.inner_shape,
                 " in a shard of shape ", shape, " are over the limit of ", max_chunks_in_shard, " for a shard");
  const std::vector<json_field> index = settings["index_codecs"].elements();
  layout.index_crc32c = index.size() == 2 && extension_name(index[1]) == "crc32c";
  settings["index_codecs"].expect(index.size() == (layout.index_crc32c ? 2U : 1U) &&
                                      extension_name(index[0]) == "bytes" &&
                                      extension_setting(index[0], "endian", "little") == "little",
                                  "little-endian bytes, with or without crc32c");
  const std::string location = settings.text_or("index_location", "end");
  settings.check(location == "start" || location == "end", "the index location ", in_quotes(location), " is unknown");
  layout.index_at_start = location == "start";
  return layout;
}

byte_codecs parse_codecs(const json_field& list, const dims& shape, std::vector<shard_layout>& shards,
                         const dimension_order& order) {
  byte_codecs codecs{.order = order};
  enum class stage { elements, bytes, compressed, done } now = stage::elements;
  std::string_view previous;
  for (const json_field& codec : list.elements()) {
    const std::string& name = extension_name(codec);
    const compression compressor = compression_named(name);
    if (name == "transpose" && now == stage::elements) {
      codecs.order = codecs.order.then(parse_permutation(codec["configuration"]["order"], shape.rank));
    } else if (name == "sharding_indexed" && now == stage::elements) {
      const json_field settings = codec["configuration"];
      const shard_layout layout = parse_shard_layout(settings, shape, codecs.order);
      shards.push_back(layout);
      codecs = parse_codecs(settings["codecs"], layout.inner_shape, shards, layout.order);
      now = stage::done;
    } else if (name == "bytes" && now == stage::elements) {
      const std::string endian = extension_setting(codec, "endian", "little");
      list.check(endian == "little" || endian == "big", "the byte order ", in_quotes(endian), " is unknown");
      codecs.big_endian = endian == "big";
      now = stage::bytes;
    } else if (compressor != compression::none && now == stage::bytes) {
      codecs.compressor = compressor;
      now = stage::compressed;
    } else if (name == "crc32c" && (now == stage::bytes || now == stage::compressed)) {
      codecs.crc32c = true;
      now = stage::done;
    } else {
      const bool known = compressor != compression::none || name == "transpose" || name == "sharding_indexed" ||
                         name == "bytes" || name == "crc32c";
      const std::string place = previous.empty() ? " as the first" : concat(" after ", in_quotes(previous));
      list.check(false, "the codec ", in_quotes(name), " is not supported", known ? place : "", how_to_convert);
    }
    previous = name;
  }
  list.check(now != stage::elements, in_quotes(list.key()), " lacks the codec \"bytes\"");
  return codecs;
}

}  // namespace meshax::detail

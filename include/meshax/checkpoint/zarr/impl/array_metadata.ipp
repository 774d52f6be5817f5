#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>
#include <meshax/checkpoint/zarr/fill_value.hpp>

namespace meshax::detail {

dims grid_of(const dims& shape, const dims& chunk_shape) {
  dims grid = shape;
  for (int d = 0; d < grid.rank; ++d) grid[d] = ceil_div(shape[d], chunk_shape[d]);
  return grid;
}

std::string zarr_array::chunk_key(const dims& position) const {
  std::string key = key_prefix ? "c" : "";
  for (int d = 0; d < position.rank; ++d) {
    if (!key.empty()) key += key_separator;
    key += std::to_string(position[d]);
  }
  return key.empty() ? "0" : key;
}

void check_limits(const zarr_array& array, std::string_view where) {
  require(within_limit(array.shape, array.type.bytes, max_array_bytes), where, ": the shape ", array.shape,
          " is over the limit of ", max_array_bytes, " bytes for an array");
  require(within_limit(array.chunk_shape, array.type.bytes, max_chunk_bytes), where, ": the chunk shape ",
          array.chunk_shape, " is over the limit of ", max_chunk_bytes, " bytes for a chunk");
  require(grid_of(array.shape, array.chunk_shape).product() <= max_chunk_files, where, ": chunks of shape ",
          array.chunk_shape, " in the shape ", array.shape, " are over the limit of ", max_chunk_files, " files");
}

data_type parse_data_type(const json_field& field) {
  const std::string name = field.value().is_object() ? field["name"].text() : field.text();
  const auto found = std::ranges::find(data_types, name, &data_type::name);
  field.check(found != data_types.end(), "the data type ", in_quotes(name),
              " is not supported; convert the array to bool, integers, floating-point or complex numbers");
  return *found;
}

const std::string& extension_name(const json_field& field) {
  return field.value().is_string() ? field.text() : field["name"].text();
}

std::string extension_setting(const json_field& field, std::string_view key, std::string_view otherwise) {
  const std::optional<json_field> settings = field.value().is_string() ? std::nullopt : field.find("configuration");
  return settings ? settings->text_or(key, otherwise) : std::string(otherwise);
}

byte_codecs parse_byte_codecs(const json_field& list) {
  byte_codecs codecs;
  bool has_bytes = false;
  for (const json_field& codec : list.elements()) {
    const std::string& name = extension_name(codec);
    if (name == "bytes" && !has_bytes) {
      const std::string endian = extension_setting(codec, "endian", "little");
      list.check(endian == "little", "the byte order ", in_quotes(endian), " is not supported", how_to_convert);
      has_bytes = true;
    } else if (name == "zstd" && has_bytes && !codecs.zstd && !codecs.crc32c) {
      codecs.zstd = true;
    } else if (name == "crc32c" && has_bytes && !codecs.crc32c) {
      codecs.crc32c = true;
    } else {
      const bool known = name == "bytes" || name == "zstd" || name == "crc32c" || name == "sharding_indexed";
      list.check(false, "the codec ", in_quotes(name), " is not supported", known ? " at this place in the list" : "",
                 how_to_convert);
    }
  }
  list.check(has_bytes, in_quotes(list.key()), " lacks the codec \"bytes\"");
  return codecs;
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

shard_layout parse_shard_layout(const json_field& settings, const dims& file_shape) {
  shard_layout layout{parse_chunk_shape(settings["chunk_shape"], file_shape)};
  for (int d = 0; d < file_shape.rank; ++d) {
    settings.check(file_shape[d] % layout.inner_shape[d] == 0, "inner chunks of shape ", layout.inner_shape,
                   " do not tile a shard of shape ", file_shape);
  }
  settings.check(within_limit(grid_of(file_shape, layout.inner_shape), 1, max_chunks_in_shard),
                 "inner chunks of shape ", layout.inner_shape, " in a shard of shape ", file_shape,
                 " are over the limit of ", max_chunks_in_shard, " for a shard");
  const byte_codecs index = parse_byte_codecs(settings["index_codecs"]);
  settings.check(!index.zstd, "a shard's index cannot be compressed");
  layout.index_crc32c = index.crc32c;
  const std::string location = settings.text_or("index_location", "end");
  settings.check(location == "start" || location == "end", "the index location ", in_quotes(location), " is unknown");
  layout.index_at_start = location == "start";
  return layout;
}

void parse_key_encoding(const json_field& field, zarr_array& array) {
  const std::string& name = extension_name(field);
  field.check(name == "default" || name == "v2", "the chunk key encoding ", in_quotes(name), " is not supported",
              how_to_convert);
  array.key_prefix = name == "default";
  const std::string separator = extension_setting(field, "separator", array.key_prefix ? "/" : ".");
  field.check(separator == "/" || separator == ".", "the chunk key separator ", in_quotes(separator), " is unknown");
  array.key_separator = separator[0];
}

void refuse_unknown_fields(const json_field& root, std::initializer_list<std::string_view> known) {
  for (const json_field& field : root.members()) {
    if (std::ranges::count(known, field.key()) != 0) continue;
    if (field.key() == "storage_transformers" && field.value().empty()) continue;
    const std::optional<json_field> needed = field.value().is_object() ? field.find("must_understand") : std::nullopt;
    root.check(needed && needed->value() == false, "the field ", in_quotes(field.key()), " is not supported",
               how_to_convert);
  }
}

void check_zarr_version(const json_field& root) {
  const index_t version = root["zarr_format"].count();
  root.check(version == 3, "Zarr v", version, " is not supported", how_to_convert);
}

index_t check_format_version(const json_field& ours) {
  const index_t version = ours["format_version"].count();
  ours.check(version >= 1 && version <= checkpoint_format_version, "the checkpoint has format version ", version,
             ", and this release of meshax reads versions 1 to ", checkpoint_format_version, "; use a newer release");
  return version;
}

zarr_array parse_zarr_array(std::string_view text, std::string_view where) {
  const json document = parse_json(text, where);
  const json_field root(document, where);
  check_zarr_version(root);
  root["node_type"].expect(root["node_type"].text() == "array", "\"array\"");
  // An array can be reached without its manifest: through an inner group, or as a copy in another group.
  const std::optional<json_field> attributes = root.find("attributes");
  const std::optional<json_field> ours = attributes ? attributes->find("meshax") : std::nullopt;
  const index_t version = ours ? check_format_version(*ours) : 0;
  refuse_unknown_fields(root, {"zarr_format", "node_type", "shape", "data_type", "chunk_grid", "codecs", "fill_value",
                               "attributes", "chunk_key_encoding", "dimension_names"});
  zarr_array array{parse_data_type(root["data_type"]), root["shape"].extents()};
  const json_field grid = root["chunk_grid"];
  root.check(extension_name(grid) == "regular", "the chunk grid ", in_quotes(extension_name(grid)), " is not supported",
             how_to_convert);
  array.chunk_shape = parse_chunk_shape(grid["configuration"]["chunk_shape"], array.shape);
  check_limits(array, where);
  parse_key_encoding(root["chunk_key_encoding"], array);
  array.fill = parse_fill_value(root["fill_value"], array.type);
  const std::vector<json_field> codecs = root["codecs"].elements();
  if (codecs.size() == 1 && extension_name(codecs[0]) == "sharding_indexed") {
    const json_field settings = codecs[0]["configuration"];
    array.shards = parse_shard_layout(settings, array.chunk_shape);
    array.codecs = parse_byte_codecs(settings["codecs"]);
  } else {
    array.codecs = parse_byte_codecs(root["codecs"]);
  }
  array.complete = array.ours = ours.has_value();
  if (ours && version >= 2) {
    root.check(array.codecs.crc32c && !array.shards, "the codecs have changed since meshax wrote the array");
    array.checksums = std::make_shared<const chunk_checksums>(grid_of(array.shape, array.chunk_shape),
                                                              (*ours)["chunk_checksums"].text(), where);
  }
  return array;
}

std::string zarr_array_text(const zarr_array& array, int zstd_level, const chunk_checksums& checksums) {
  const std::string zstd =
      array.codecs.zstd ? concat(R"({"name":"zstd","configuration":{"checksum":false,"level":)", zstd_level, "}},")
                        : "";
  return concat(R"({"zarr_format":3,"node_type":"array","data_type":")", array.type.name, R"(","shape":)",
                json_of(array.shape).dump(), R"(,"chunk_grid":{"name":"regular","configuration":{"chunk_shape":)",
                json_of(array.chunk_shape).dump(),
                R"(}},"chunk_key_encoding":{"name":"default","configuration":{"separator":"."}},"fill_value":)",
                zero_fill_value(array.type).dump(),
                R"(,"codecs":[{"name":"bytes","configuration":{"endian":"little"}},)", zstd,
                R"({"name":"crc32c"}],"attributes":{"meshax":{"format_version":)", checkpoint_format_version,
                R"(,"chunk_checksums":")", checksums.text(), "\"}}}\n");
}

}  // namespace meshax::detail

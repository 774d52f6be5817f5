#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>
#include <meshax/checkpoint/zarr/cf_attributes.hpp>
#include <meshax/checkpoint/zarr/fill_value.hpp>

namespace meshax::detail {

void zarr_array::adopt(std::optional<element_conversion> meaning) {
  if (meaning && meaning->unpacks()) type = find_data_type<double>();
  conversion = std::move(meaning);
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

void refuse_data_type(const json_field& field, std::string_view name, std::string_view kind) {
  fail(field.where(), ": the data type ", in_quotes(name), kind,
       " is not supported; convert the array to bool, integers, floating-point or complex numbers");
}

data_type parse_data_type(const json_field& field) {
  const std::string name = field.value().is_object() ? field["name"].text() : field.text();
  const auto found = std::ranges::find(data_types, name, &data_type::name);
  if (found == data_types.end()) refuse_data_type(field, name, "");
  return *found;
}

char parse_key_separator(const json_field& field, const std::string& separator) {
  field.check(separator == "/" || separator == ".", "the chunk key separator ", in_quotes(separator), " is unknown");
  return separator[0];
}

void parse_key_encoding(const json_field& field, zarr_array& array) {
  const std::string& name = extension_name(field);
  field.check(name == "default" || name == "v2", "the chunk key encoding ", in_quotes(name), " is not supported",
              how_to_convert);
  array.key_prefix = name == "default";
  array.key_separator = parse_key_separator(field, extension_setting(field, "separator", array.key_prefix ? "/" : "."));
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
  root.check(version == 3, "Zarr v", version, " is not supported in a zarr.json");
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
  array.codecs = parse_codecs(root["codecs"], array.chunk_shape, array.shards);
  // Without these names it is not xarray's, and its attributes may mean anything.
  if (attributes && root.find("dimension_names")) array.adopt(cf_conversion(*attributes, array.type, std::nullopt));
  array.complete = array.ours = ours.has_value();
  if (ours && version >= 2) {
    root.check(array.has_our_codecs(), "the codecs have changed since meshax wrote the array");
    array.checksums = std::make_shared<const chunk_checksums>(grid_of(array.shape, array.chunk_shape),
                                                              (*ours)["chunk_checksums"].text(), where);
  }
  return array;
}

std::string zarr_array_text(const zarr_array& array, int zstd_level, const chunk_checksums& checksums) {
  const std::string zstd =
      array.codecs.compressor == compression::zstd
          ? concat(R"({"name":"zstd","configuration":{"checksum":false,"level":)", zstd_level, "}},")
          : "";
  const std::string names =
      array.dimension_names.empty() ? "" : concat(R"("dimension_names":)", json(array.dimension_names).dump(), ",");
  return concat(R"({"zarr_format":3,"node_type":"array","data_type":")", array.type.name, R"(","shape":)",
                json_of(array.shape).dump(), R"(,"chunk_grid":{"name":"regular","configuration":{"chunk_shape":)",
                json_of(array.chunk_shape).dump(),
                R"(}},"chunk_key_encoding":{"name":"default","configuration":{"separator":"."}},"fill_value":)",
                zero_fill_value(array.type).dump(),
                R"(,"codecs":[{"name":"bytes","configuration":{"endian":"little"}},)", zstd, R"({"name":"crc32c"}],)",
                names, R"("attributes":{"meshax":{"format_version":)", checkpoint_format_version,
                R"(,"chunk_checksums":")", checksums.text(), "\"}}}\n");
}

}  // namespace meshax::detail

#pragma once

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/manifest.hpp>

namespace meshax::detail {

inline json json_of(const text_map& texts) {
  json object = json::object();
  for (const auto& [key, text] : texts) object[key] = text;
  return object;
}

manifest_draft::manifest_draft(const manifest& contents) : arrays_(R"({"arrays":{)") {
  for (const auto& [name, array] : contents.arrays) {
    arrays_ += concat(gaps_.empty() ? "" : ",", json(name).dump(), R"(:{"chunk_shape":)",
                      json_of(array.chunk_shape).dump(), R"(,"chunks_crc32c":)");
    gaps_.push_back(arrays_.size());
    arrays_ += concat(R"(,"data_type":")", array.type.name, R"(","lengths":)", json(array.lengths).dump(),
                      R"(,"shape":)", json_of(array.shape).dump(), "}");
  }
  arrays_ += "},";
  json rest;
  rest["format_version"] = checkpoint_format_version;
  rest["step"] = contents.step;
  rest["metadata"] = json_of(contents.metadata);
  rest["tables"] = json::object();
  for (const auto& [name, table] : contents.tables) rest["tables"][name] = json_of(table);
  if (!contents.empty.empty()) rest["empty"] = json_of(contents.empty);
  for (const auto& [name, keys] : contents.paths) rest["paths"][name] = keys;
  if (contents.base) {
    rest["delta_of"]["step"] = contents.base->step;
    rest["delta_of"]["crc32c"] = contents.base->checksum;
  }
  rest_ = json_text(rest, "save_checkpoint: the metadata, or a key of a tree,");
  rest_.erase(0, 1);  // the brace that `arrays_` has opened
}

std::size_t manifest_draft::longest() const {
  constexpr std::size_t checksum_digits = 10;
  constexpr std::string_view joints = "\"crc32c\":,}}\n";
  return head.size() + arrays_.size() + rest_.size() + joints.size() + (gaps_.size() + 1) * checksum_digits;
}

std::string manifest_draft::finish(manifest& contents) const {
  std::string text(head);
  text.reserve(longest());
  std::size_t copied = 0;
  auto gap = gaps_.begin();
  for (const auto& entry : contents.arrays) {
    text.append(arrays_, copied, *gap - copied).append(std::to_string(entry.second.chunks_crc32c.value_or(0)));
    copied = *gap++;
  }
  text.append(arrays_, copied);
  const std::uint32_t of_arrays = crc32c(std::string_view(text).substr(head.size()));
  contents.checksum = crc32c(std::as_bytes(std::span(rest_)), of_arrays);
  text.append(concat("\"crc32c\":", contents.checksum, ","));
  text.append(rest_).append("}}\n");
  return text;
}

text_map parse_text_map(const json_field& object) {
  text_map texts;
  for (const json_field& field : object.members()) texts.emplace(field.key(), field.text());
  return texts;
}

manifest_array parse_manifest_array(const json_field& entry, index_t version) {
  manifest_array array{parse_data_type(entry["data_type"]), entry["shape"].extents(), entry["chunk_shape"].extents()};
  for (const json_field& dimension : entry["lengths"].elements()) {
    std::vector<index_t>& lengths = array.lengths.emplace_back();
    for (const json_field& length : dimension.elements()) lengths.push_back(length.count());
  }
  entry["lengths"].expect(std::ssize(array.lengths) == array.shape.rank, "one list for each dimension");
  if (version >= 2) array.chunks_crc32c = static_cast<std::uint32_t>(entry["chunks_crc32c"].count());
  return array;
}

std::optional<manifest> parse_manifest(std::string_view text, std::string_view where) {
  json document = parse_json(text, where);
  const json_field root(document, where);
  check_zarr_version(root);
  if (root["node_type"].text() == "array") return std::nullopt;
  root["node_type"].expect(root["node_type"].text() == "group", "\"group\" or \"array\"");
  const std::optional<json_field> attributes = root.find("attributes");
  const std::optional<json_field> found = attributes ? attributes->find("meshax") : std::nullopt;
  const index_t version = found ? check_format_version(*found) : 0;
  refuse_unknown_fields(root, {"zarr_format", "node_type", "attributes", "consolidated_metadata"});
  if (!found) return std::nullopt;
  const json_field& body = *found;
  const index_t checksum = body["crc32c"].count();
  json& covered = document["attributes"]["meshax"];
  covered.erase("crc32c");
  require(crc32c(covered.dump()) == checksum, where, " is damaged: the manifest's CRC-32C checksum does not match");

  manifest contents{body["step"].count(), parse_text_map(body["metadata"])};
  contents.checksum = static_cast<std::uint32_t>(checksum);
  if (const std::optional<json_field> empty = body.find("empty")) contents.empty = parse_text_map(*empty);
  if (const std::optional<json_field> paths = body.find("paths")) {
    for (const json_field& path : paths->members()) {
      for (const json_field& key : path.elements()) contents.paths[std::string(path.key())].push_back(key.text());
    }
  }
  if (const std::optional<json_field> base = body.find("delta_of")) {
    contents.base = {(*base)["step"].count(), static_cast<std::uint32_t>((*base)["crc32c"].count())};
    (*base)["step"].expect(contents.base->step < contents.step, "an earlier step");
  }
  for (const json_field& entry : body["arrays"].members()) {
    check_name_stays_inside(entry.key(), where);
    contents.arrays.emplace(entry.key(), parse_manifest_array(entry, version));
  }
  for (const json_field& entry : body["tables"].members()) {
    text_map& settings = contents.tables[std::string(entry.key())];
    for (const json_field& field : entry.members()) {
      if (field.value().is_string()) settings[std::string(field.key())] = field.text();  // Others are unknown.
    }
    for (const char* key : {"optimizer", "steps"}) settings[key] = entry[key].text();
  }
  return contents;
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <meshax/checkpoint/crc32c.hpp>
#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/safetensors/header.hpp>

namespace meshax::detail {

std::string safetensors_type_name(const data_type& type) {
  using family = data_type::family;
  if (type.kind == family::boolean) return "BOOL";
  if (type.kind == family::complex) return type.bytes == 8 ? "C64" : "";
  if (type.kind == family::brain_real) return "BF16";
  return concat(type.kind == family::real ? "F" : type.kind == family::signed_integer ? "I" : "U", type.bits());
}

inline tensor_entry parse_tensor_entry(const json& value, const std::string& where) {
  const json_field field(value, where, "its entry");
  const std::vector<json_field> range = field["data_offsets"].elements();
  field["data_offsets"].expect(range.size() == 2 && range[0].count() <= range[1].count(), "a start and a later end");
  tensor_entry tensor;
  tensor.offset = range[0].count();
  tensor.bytes = range[1].count() - tensor.offset;
  try {
    const std::string name = field["dtype"].text();
    const auto found = std::ranges::find(data_types, name, safetensors_type_name);
    field.check(!name.empty() && found != data_types.end(), "the data type ", in_quotes(name),
                " is not supported; convert the tensor to bool, integers, or floats of at least 16 bits");
    tensor.type = *found;
    tensor.shape = field["shape"].extents();
    field.check(within_limit(tensor.shape, tensor.type.bytes, max_chunk_bytes), "the shape ", tensor.shape,
                " is over the limit of ", max_chunk_bytes, " bytes for a tensor");
    const std::size_t bytes = byte_size(tensor.shape, tensor.type.bytes);
    require(bytes == tensor.bytes, where, " is damaged: it has ", tensor.bytes, " bytes, but ", tensor.type.name,
            " of shape ", tensor.shape, " needs ", bytes);
  } catch (const error& cause) {
    tensor.refusal = cause.what();
  }
  return tensor;
}

inline std::string read_safetensors_json(const stored_value& from) {
  const std::string& where = from.where();
  std::array<char, 9> front{};
  require(from.size() >= front.size(), where, " is truncated: it has only ", from.size(), " bytes");
  from.read(0, std::as_writable_bytes(std::span(front)));
  const std::string_view start(front.data(), front.size());
  require(start != "version h", where, " is a Git LFS pointer in place of the weights; run git lfs pull");
  const auto length = load_bytes<std::uint64_t>(std::as_bytes(std::span(front)).data());
  require(
      (length <= max_safetensors_header_bytes && start.back() == '{') || where.ends_with(".safetensors"), where,
      " is not a safetensors file, and meshax reads no other kind; for Zarr or Orbax, name a folder, not an archive "
      "or a file in it");
  require(length <= max_safetensors_header_bytes, where,
          " is not a safetensors file, or is damaged: its header would have ", length, " bytes; the limit is ",
          max_safetensors_header_bytes);
  require(start.back() == '{', where, " is not a safetensors file, or is damaged: its header is not a JSON object");
  return from.part("its header", sizeof(length), length).text(length);
}

safetensors_header read_safetensors_header(const stored_value& from) {
  const std::string& where = from.where();
  const std::string text = read_safetensors_json(from);
  const json document = parse_json(text, concat(where, ": the header"));
  const json_field root(document, where);
  safetensors_header header;
  header.data_start = sizeof(std::uint64_t) + text.size();
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges;
  for (const json_field& member : root.members()) {
    if (member.key() == safetensors_metadata_key) continue;
    tensor_entry tensor = parse_tensor_entry(member.value(), concat(where, ", tensor ", in_quotes(member.key())));
    ranges.emplace_back(tensor.offset, tensor.bytes);
    header.tensors.emplace(member.key(), std::move(tensor));
  }
  if (const std::optional<json_field> notes = root.find(safetensors_metadata_key)) {
    for (const json_field& note : notes->members()) header.metadata.emplace(note.key(), note.text());
  }
  std::ranges::sort(ranges);
  for (const auto& [offset, bytes] : ranges) {
    require(offset == header.data_bytes, where, " is damaged: its tensors ",
            offset < header.data_bytes ? "overlap" : "leave a gap", " at offset ", std::min(offset, header.data_bytes));
    header.data_bytes += bytes;
  }
  const std::uint64_t needed = header.data_start + header.data_bytes;
  require(from.size() == needed, where, from.size() < needed ? " is truncated" : " is damaged", ": it has ",
          from.size(), " bytes, and its header describes ", needed);
  return header;
}

std::string safetensors_header_bytes(const safetensors_header& header) {
  json document = json::object();
  for (const auto& [key, note] : header.metadata) document[std::string(safetensors_metadata_key)][key] = note;
  for (const auto& [name, tensor] : header.tensors) {
    json& entry = document[name];
    entry["dtype"] = safetensors_type_name(tensor.type);
    entry["shape"] = json_of(tensor.shape);
    entry["data_offsets"] = json::array({tensor.offset, tensor.offset + tensor.bytes});
  }
  std::string text = json_text(document, "save_safetensors: a name or the metadata");
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  check_metadata_size(length, "save_safetensors: the header", max_safetensors_header_bytes);
  return text.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
}

std::map<std::string, std::string> parse_safetensors_index(std::string_view text, std::string_view where) {
  const json document = parse_json(text, where);
  std::map<std::string, std::string> shards;
  for (const json_field& tensor : json_field(document, where)["weight_map"].members()) {
    shards.emplace(tensor.key(), tensor.text());
  }
  return shards;
}

std::string safetensors_index_text(const std::map<std::string, std::string>& shards, std::uint64_t data_bytes) {
  json document;
  document["metadata"]["total_size"] = data_bytes;
  for (const auto& [name, shard] : shards) document["weight_map"][name] = shard;
  return concat(document.dump(2), "\n");
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>

namespace meshax::detail {

std::vector<std::string> orbax_keys(const std::string& name, const manifest& contents) {
  std::vector<std::string> keys;
  for (std::size_t start = 0; start <= name.size();) {
    const std::size_t dot = std::min(name.find('.', start), name.size());
    if (dot == start || (dot < name.size() && contents.arrays.contains(name.substr(0, dot)))) return {name};
    keys.push_back(name.substr(start, dot - start));
    start = dot + 1;
  }
  return keys;
}

std::string orbax_metadata_text(const manifest& contents) {
  std::string tree;
  for (const auto& entry : contents.arrays) {
    const std::vector<std::string> keys = orbax_keys(entry.first, contents);
    std::string tuple;
    std::string list;
    for (const std::string& key : keys) {
      tuple += concat(tuple.empty() ? "'" : ", '", key, "'");
      list += concat(list.empty() ? "" : ",", R"({"key":")", key, R"(","key_type":2})");
    }
    tree += concat(tree.empty() ? "\"(" : ",\"(", tuple, keys.size() == 1 ? "," : "", ")\":{\"key_metadata\":[", list,
                   R"(],"value_metadata":{"value_type":"np.ndarray","skip_deserialize":false}})");
  }
  return concat("{", our_mark, R"({"format_version":)", checkpoint_format_version,
                R"(}},"use_ocdbt":false,"use_zarr3":true,"store_array_data_equal_to_fill_value":true,)",
                R"("tree_metadata":{)", tree, "}}\n");
}

std::optional<orbax_tree> parse_orbax_metadata(std::string_view text, std::string_view where) {
  const json document = parse_json(text, where);
  const json_field root(document, where);
  const std::optional<json_field> leaves = root.find("tree_metadata");
  if (!leaves) return std::nullopt;
  const auto is_set = [](const json_field& object, std::string_view key) {
    const std::optional<json_field> flag = object.find(key);
    return flag && flag->value() == true;
  };
  orbax_tree tree{{}, is_set(root, "store_array_data_equal_to_fill_value")};
  for (const json_field& leaf : leaves->members()) {
    const json_field value = leaf["value_metadata"];
    const std::string type = value.text_or("value_type", "");
    if (is_set(value, "skip_deserialize") || (type != "jax.Array" && type != "np.ndarray" && type != "scalar"))
      continue;
    std::string name;
    for (const json_field& key : leaf["key_metadata"].elements()) name += concat(".", key["key"].text());
    if (!name.empty()) tree.arrays.push_back(name.substr(1));
  }
  return tree;
}

}  // namespace meshax::detail

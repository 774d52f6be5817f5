#pragma once

#include <algorithm>
#include <span>
#include <utility>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/orbax/tree_metadata.hpp>

namespace meshax::detail {

/// A key on the way to a leaf. Unless a tree says what it is, it is an index if its siblings make a list with it.
struct orbax_key {
  std::string text;
  std::optional<bool> is_index;
};
using orbax_path = std::vector<orbax_key>;

struct orbax_entry {
  orbax_path path;
  std::string_view type;
};

inline constexpr std::string_view orbax_array_type = "np.ndarray";

/// Orbax joins the keys of a tree with dots. A name that would nest inside another array stays one key.
inline orbax_path orbax_path_of(const std::string& name, const std::vector<tree_key>& last, const leaf_keys& arrays) {
  std::size_t head = name.size() + 1;
  for (const tree_key& key : last) head -= std::min(head, key.text.size() + 1);
  orbax_path path;
  for (std::size_t start = 0; start < head;) {
    const std::size_t dot = std::min(name.find('.', start), name.size());
    if (dot == start) return {{name}};
    path.push_back({name.substr(start, dot - start)});
    start = dot + 1;
  }
  for (const tree_key& key : last) path.push_back({key.text, key.is_index});
  for (std::size_t i = 0, end = 0; i + 1 < path.size(); ++i) {
    end += path[i].text.size() + 1;
    if (arrays.contains(name.substr(0, end - 1))) return {{name}};
  }
  return path;
}

inline void add_orbax_leaf(std::string& tree, const orbax_path& path, std::string_view type) {
  std::string tuple;
  std::string list;
  for (const orbax_key& key : path) {
    tuple += tuple.empty() ? "'" : ", '";
    for (const char c : key.text) {
      if (c == '\'' || c == '\\') tuple += '\\';
      tuple += c;
    }
    tuple += '\'';
    list += concat(list.empty() ? "" : ",", R"({"key":)", json(key.text).dump(), R"(,"key_type":)",
                   key.is_index.value_or(false) ? 1 : 2, "}");
  }
  tree += concat(tree.empty() ? "" : ",", json(concat("(", tuple, path.size() == 1 ? ",)" : ")")).dump(),
                 R"(:{"key_metadata":[)", list, R"(],"value_metadata":{"value_type":")", type,
                 R"(","skip_deserialize":)", type == orbax_array_type ? "false" : "true", "}}");
}

/// `entries` all start with `above`. Orbax needs a list's elements in order, and none left out.
inline void add_orbax_subtree(std::string& tree, orbax_path& above, const std::vector<const orbax_entry*>& entries) {
  const std::size_t depth = above.size();
  if (entries[0]->path.size() == depth) return add_orbax_leaf(tree, above, entries[0]->type);
  std::map<std::string, std::vector<const orbax_entry*>> children;
  for (const orbax_entry* entry : entries) children[entry->path[depth].text].push_back(entry);
  const auto is_index = [&](const orbax_entry* entry) { return entry->path[depth].is_index; };
  bool list = std::ranges::count(entries, std::optional(false), is_index) == 0;
  if (std::ranges::count(entries, std::optional(true), is_index) < std::ssize(entries)) {
    for (std::size_t i = 0; i < children.size(); ++i) list = list && children.contains(std::to_string(i));
  }
  for (std::size_t i = 0; !children.empty(); ++i) {
    above.push_back({list ? std::to_string(i) : children.begin()->first, list});
    if (const auto child = children.extract(above.back().text)) {
      add_orbax_subtree(tree, above, child.mapped());
    } else {
      add_orbax_leaf(tree, above, "None");
    }
    above.pop_back();
  }
}

std::string orbax_metadata_text(const leaf_keys& leaves, const std::map<std::string, std::string>& empty) {
  std::vector<orbax_entry> entries;
  std::vector<const orbax_entry*> all;
  entries.reserve(leaves.size());
  for (const auto& [name, last] : leaves) {
    entries.push_back({orbax_path_of(name, last, leaves), orbax_array_type});
    if (empty.contains(name)) entries.back().type = empty.at(name);
    all.push_back(&entries.back());
  }
  std::string tree;
  orbax_path above;
  if (!all.empty()) add_orbax_subtree(tree, above, all);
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
    if (flag) flag->expect(flag->value().is_boolean(), "true or false");
    return flag && flag->value() == true;
  };
  orbax_tree tree{{},
                  {},
                  is_set(root, "store_array_data_equal_to_fill_value"),
                  is_set(root, "use_ocdbt"),
                  is_set(root, "use_zarr3")};
  for (const json_field& field : leaves->members()) {
    const json_field value = field["value_metadata"];
    orbax_leaf leaf{orbax_leaf::kind::custom, value.text_or("value_type", "")};
    if (is_set(value, "skip_deserialize") || leaf.type == "string") {
      leaf.is = orbax_leaf::kind::other;
    } else if (leaf.type == "jax.Array" || leaf.type == orbax_array_type || leaf.type == "scalar") {
      leaf.is = orbax_leaf::kind::array;
    }
    std::string name;
    std::vector<std::string> keys;
    for (const json_field& key : field["key_metadata"].elements())
      name += concat(".", keys.emplace_back(key["key"].text()));
    const auto [entry, fresh] = tree.leaves.emplace(name.erase(0, 1), leaf);
    if (!fresh && leaf.is == orbax_leaf::kind::other) continue;
    tree.paths.erase(name);
    if (std::ranges::any_of(keys, has_dot)) tree.paths.emplace(name, std::move(keys));
    if (fresh) continue;
    leaf.ambiguous = entry->second.is != orbax_leaf::kind::other;
    entry->second = leaf;
  }
  return tree;
}

}  // namespace meshax::detail

#pragma once

#include <algorithm>
#include <charconv>
#include <set>
#include <vector>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/key_store.hpp>
#include <meshax/checkpoint/orbax/orbax_steps.hpp>
#include <meshax/checkpoint/staging.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

std::optional<index_t> orbax_step_named(std::string_view name) {
  index_t step = 0;
  const bool digits = name.find_first_not_of("0123456789") == std::string_view::npos;
  const bool fits = std::from_chars(name.data(), name.data() + name.size(), step).ec == std::errc{};
  return digits && fits ? std::optional(step) : std::nullopt;
}

/// An empty object if there is no such file.
inline json read_orbax_step_metadata(const std::string& path) {
  const std::optional<stored_value> stored = folder_store(path).find("_CHECKPOINT_METADATA");
  if (!stored) return json::object();
  json document = parse_json(stored->text(), stored->where());
  json_field(document, stored->where()).expect(document.is_object(), "an object");
  return document;
}

bool orbax_save_unfinished(const std::string& path) {
  const json document = read_orbax_step_metadata(path);
  const json_field root(document, path);
  return root.find("init_timestamp_nsecs") && !root.find("commit_timestamp_nsecs") &&
         !path_exists(path + "/commit_success.txt");
}

std::map<std::string, bool> orbax_items_of(const std::string& path) {
  const json document = read_orbax_step_metadata(path);
  const std::string where = path + "/_CHECKPOINT_METADATA";
  const std::optional<json_field> handlers = json_field(document, where).find("item_handlers");
  std::map<std::string, bool> items;
  if (!handlers || !handlers->value().is_object()) return items;
  for (const json_field& item : handlers->members()) {
    const std::string handler = item.value().is_string() ? item.text() : std::string();
    check_name_stays_inside(item.key(), where);
    items.emplace(item.key(), handler.ends_with("StandardCheckpointHandler") ||
                                  handler.ends_with("PyTreeCheckpointHandler") || handler.ends_with(".PyTreeHandler"));
  }
  return items;
}

inline bool holds_orbax_tree(const std::string& path) {
  return (path_exists(path + "/_METADATA") || path_exists(path + "/manifest.ocdbt")) &&
         !path_exists(path + "/zarr.json");
}

bool holds_orbax_items(const std::string& path) {
  if (holds_orbax_tree(path) || is_zarr_node(path)) return false;
  if (path_exists(path + "/_CHECKPOINT_METADATA")) return true;
  // Older steps have no metadata of their own. A tree that has some, or a number for its name, is no item.
  return std::ranges::any_of(list_folder(path), [&](const std::string& entry) {
    const std::string inner = concat(path, "/", entry);
    return is_folder(inner) && holds_orbax_tree(inner) && !path_exists(inner + "/_CHECKPOINT_METADATA") &&
           !orbax_step_named(entry.substr(entry.rfind('_') + 1));
  });
}

std::map<index_t, std::string> orbax_steps_in(const std::string& root) {
  struct candidate {
    std::string name;
    std::string prefix;
    index_t step;
  };
  std::vector<candidate> candidates;
  std::set<std::string> prefixes;
  for (const std::string& name : list_folder(root)) {
    const std::string prefix = name.substr(0, name.rfind('_') + 1);
    const std::optional<index_t> step = orbax_step_named(name.substr(prefix.size()));
    if (!step || name.starts_with('.')) continue;
    const std::string path = concat(root, "/", name);
    reread_folder(path);
    std::error_code code;
    if (std::filesystem::is_regular_file(path, code)) continue;
    try {
      if (orbax_save_unfinished(path) || std::ranges::any_of(list_folder(path), names_unfinished_save)) continue;
      // A lone tree such as resnet_50 is no step, but Flax's checkpoint_50 is.
      if (holds_orbax_items(path) || ((prefix.empty() || prefix == "checkpoint_") && holds_orbax_tree(path))) {
        prefixes.insert(prefix);
      }
    } catch (const error&) {
      if (path_exists(path + "/_CHECKPOINT_METADATA")) prefixes.insert(prefix);  // Opening it will say what is wrong.
    }
    candidates.push_back({name, prefix, *step});
  }
  std::map<index_t, std::string> steps;
  if (prefixes.size() > 1) {
    fail(root, " holds the steps of more than one run of Orbax's: ", in_quotes(*prefixes.begin() + "N"), " and ",
         in_quotes(*prefixes.rbegin() + "N"));
  }
  // Whatever else is named as a step is a damaged one, so that a run does not quietly resume from an older one.
  for (const candidate& each : candidates) {
    if (!prefixes.contains(each.prefix)) continue;
    const auto [entry, fresh] = steps.emplace(each.step, each.name);
    require(fresh, root, " holds step ", each.step, " twice, as ", entry->second, " and ", each.name);
  }
  return steps;
}

}  // namespace meshax::detail

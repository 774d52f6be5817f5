#pragma once

#include <algorithm>
#include <charconv>
#include <functional>
#include <set>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/orbax/orbax_steps.hpp>
#include <meshax/checkpoint/series_steps.hpp>
#include <meshax/checkpoint/zarr/zarr_catalog.hpp>

namespace meshax::detail {

std::string step_name(index_t step) { return concat("step_", step); }

std::optional<index_t> step_named(std::string_view name) {
  index_t step = -1;
  if (name.starts_with("step_")) std::from_chars(name.data() + 5, name.data() + name.size(), step);
  return step >= 0 && name == step_name(step) ? std::optional(step) : std::nullopt;
}

std::vector<index_t> numbered_entries(const std::filesystem::path& folder) {
  reread_path(folder);
  std::error_code code;
  require(!path_exists(folder) || std::filesystem::is_directory(folder, code), "the series ", folder.native(),
          " is neither a folder nor a link to one");
  std::vector<index_t> steps;
  for (const std::string& name : list_folder(folder)) {
    if (const std::optional<index_t> step = step_named(name)) steps.push_back(*step);
  }
  std::sort(steps.begin(), steps.end(), std::greater{});
  return steps;
}

step_kind kind_of_step(const std::string& path) {
  reread_folder(path);
  std::error_code code;
  const step_kind otherwise = std::filesystem::is_symlink(path, code) ? step_kind::ours : step_kind::none;
  if (!std::filesystem::is_directory(path, code)) return otherwise;
  bool described = false;
  for (const char* name : {"/zarr.json", "/_METADATA"}) {
    const std::optional<std::string> text = read_metadata_file(path + name);
    if (!text) continue;
    std::string quoted;
    if (text->find("\"meshax\"") != std::string::npos || !json::accept(quote_non_finite(*text, quoted))) {
      return holds_unfinished_save(path) ? step_kind::none : step_kind::ours;
    }
    described = true;
  }
  if (described || path_exists(path + "/_CHECKPOINT_METADATA")) return step_kind::foreign;
  if (holds_unfinished_save(path)) return step_kind::none;
  const bool has_arrays = std::ranges::any_of(list_folder(path), [&](const std::string& entry) {
    const std::string inner = concat(path, "/", entry);
    return entry != lost_and_found && is_folder(inner) && (path_exists(inner + "/zarr.json") || holds_chunks(inner));
  });
  return has_arrays ? step_kind::ours : otherwise;
}

std::map<index_t, std::string> orbax_series(const std::filesystem::path& folder) {
  for (const index_t step : numbered_entries(folder)) {
    const std::string path = folder / step_name(step);
    reread_folder(path);
    if (path_exists(path + "/zarr.json") || (path_exists(path + "/_METADATA") && has_our_mark(path))) return {};
  }
  return orbax_steps_in(folder);
}

void refuse_orbax_series(const std::filesystem::path& folder, std::string_view refusal) {
  require(orbax_series(folder).empty(), refusal, ": the series ", folder.native(),
          " is Orbax's, and meshax only reads it; save to a series in another folder");
}

std::optional<manifest> try_manifest(const std::filesystem::path& path) {
  try {
    const stored_folder saved(path);
    return saved.contents() != nullptr ? std::optional(*saved.contents()) : std::nullopt;
  } catch (const error&) {
    return std::nullopt;
  }
}

bool holds_only_ours(const std::string& root, const std::string& prefix, const manifest& contents) {
  const auto is_chunk = [](const std::string& entry) { return entry.starts_with("c") && names_chunk(entry); };
  const auto is_top = [](const std::string& entry) { return entry == "_METADATA" || attempted_name(entry) == ""; };
  const bool in_array = !prefix.empty() && contents.arrays.contains(prefix.substr(0, prefix.size() - 1));
  std::vector<std::string> entries;
  try {
    entries = list_folder(concat(root, "/", prefix));
  } catch (const error&) {
    return false;
  }
  return std::ranges::all_of(entries, [&](const std::string& entry) {
    if (entry == "zarr.json" || (in_array ? is_chunk(entry) : prefix.empty() && is_top(entry))) return true;
    const std::string inner = concat(prefix, entry, "/");
    const auto next = contents.arrays.lower_bound(inner);
    const bool known =
        contents.arrays.contains(prefix + entry) || (next != contents.arrays.end() && next->first.starts_with(inner));
    return known && is_folder(concat(root, "/", prefix, entry)) && holds_only_ours(root, inner, contents);
  });
}

void remove_old_steps(const std::filesystem::path& folder, int keep, index_t just_saved) {
  if (keep == 0) return;
  const std::vector<index_t> steps = numbered_entries(folder);
  if (std::ssize(steps) <= keep) return;
  std::set<index_t> needed;
  bool follows_unknown = false;  // a needed step that does not open, and may well be a delta
  for (const index_t step : steps) {
    const std::filesystem::path path = folder / step_name(step);
    const std::optional<manifest> contents = try_manifest(path);
    const bool is_needed = follows_unknown || needed.contains(step);
    follows_unknown = is_needed && !contents;
    if (!contents) continue;
    const bool counts = is_folder(path) && contents->step == step;
    if (counts && --keep < 0 && !is_needed && step != just_saved && holds_only_ours(path, "", *contents))
      staging_folder(path, fresh_token()).retire();
    if (contents->base && path_exists(path)) needed.insert(contents->base->step);
  }
}

void remove_later_steps(const std::filesystem::path& folder, index_t last_kept) {
  for (const index_t step : numbered_entries(folder)) {
    if (step <= last_kept) break;
    const std::string path = folder / step_name(step);
    if (kind_of_step(path) == step_kind::none) continue;
    const std::optional<manifest> contents = is_folder(path) ? try_manifest(path) : std::nullopt;
    if (contents && contents->step == step && holds_only_ours(path, "", *contents)) {
      staging_folder(path, fresh_token()).retire();
    }
    if (!path_exists(path)) continue;
    std::string aside;
    for (int n = 1; aside.empty() || path_exists(aside); ++n) aside = concat(path, ".rolled-back-", n);
    if (std::rename(path.c_str(), aside.c_str()) != 0) fail_on_file("set aside", path);
    file::folder(folder).sync();
  }
}

}  // namespace meshax::detail

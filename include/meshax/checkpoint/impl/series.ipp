#pragma once

#include <algorithm>
#include <charconv>

#include <meshax/checkpoint/series.hpp>

namespace meshax::detail {

std::string step_name(index_t step) { return concat("step_", step); }

std::optional<index_t> step_named(std::string_view name) {
  index_t step = -1;
  if (name.starts_with("step_")) std::from_chars(name.data() + 5, name.data() + name.size(), step);
  return step >= 0 && name == step_name(step) ? std::optional(step) : std::nullopt;
}

bool looks_like_ours(const std::string& folder) {
  return is_folder(folder) &&
         (read_metadata_file(folder + "/zarr.json").value_or("").find("\"meshax\"") != std::string::npos ||
          has_our_mark(folder));
}

std::vector<index_t> list_steps(const std::filesystem::path& folder) {
  std::vector<index_t> steps;
  for (const std::string& name : list_folder(folder)) {
    const std::optional<index_t> step = step_named(name);
    if (step && looks_like_ours(folder / name)) steps.push_back(*step);
  }
  std::sort(steps.begin(), steps.end());
  return steps;
}

bool holds_only_ours(const std::string& root, const std::string& prefix, const manifest& contents) {
  const auto is_chunk = [](const std::string& entry) {
    return entry == "c" || (entry.starts_with("c.") && entry.find_first_not_of("0123456789.", 1) == std::string::npos);
  };
  const bool in_array = !prefix.empty() && contents.arrays.contains(prefix.substr(0, prefix.size() - 1));
  return std::ranges::all_of(list_folder(concat(root, "/", prefix)), [&](const std::string& entry) {
    if (entry == "zarr.json" || (in_array ? is_chunk(entry) : prefix.empty() && entry == "_METADATA")) return true;
    const std::string inner = concat(prefix, entry, "/");
    const auto next = contents.arrays.lower_bound(inner);
    const bool known =
        contents.arrays.contains(prefix + entry) || (next != contents.arrays.end() && next->first.starts_with(inner));
    return known && is_folder(concat(root, "/", prefix, entry)) && holds_only_ours(root, inner, contents);
  });
}

void remove_old_steps(const std::filesystem::path& folder, int keep, index_t just_saved) {
  std::vector<index_t> steps = list_steps(folder);
  if (keep == 0 || std::ssize(steps) <= keep) return;
  std::reverse(steps.begin(), steps.end());
  for (const index_t step : steps) {
    const std::filesystem::path path = folder / step_name(step);
    try {
      const stored_folder saved(path);
      if (saved.contents() == nullptr || saved.contents()->step != step) continue;
      if (--keep >= 0 || step == just_saved || !holds_only_ours(path, "", *saved.contents())) continue;
    } catch (const error&) {
      continue;
    }
    staging_folder(path, fresh_token()).retire();
  }
}

}  // namespace meshax::detail

namespace meshax {

checkpoint_series::checkpoint_series(const std::filesystem::path& folder, const series_options& options)
    : folder_(detail::checkpoint_path(folder)), keep_(options.keep) {
  detail::require(keep_ >= 0, "series_options::keep is ", keep_, "; it cannot be negative");
}

std::vector<index_t> checkpoint_series::steps() const { return detail::list_steps(folder_); }

std::optional<checkpoint> checkpoint_series::latest() const {
  const std::vector<index_t> all = steps();
  return all.empty() ? std::nullopt : std::optional(checkpoint(path_of(all.back())));
}

detail::save_target checkpoint_series::target(index_t step) const {
  return {path_of(step), step, [](std::string_view name) { return detail::step_named(name).has_value(); },
          [folder = folder_, keep = keep_, step] { detail::remove_old_steps(folder, keep, step); }};
}

}  // namespace meshax

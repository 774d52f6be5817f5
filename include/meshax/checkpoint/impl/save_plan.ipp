#pragma once

#include <algorithm>

#include <meshax/checkpoint/json.hpp>
#include <meshax/checkpoint/save_plan.hpp>

namespace meshax::detail {

void check_save_options(const save_options& options) {
  require(options.zstd_level >= ZSTD_minCLevel() && options.zstd_level <= ZSTD_maxCLevel(),
          "save_options::zstd_level is ", options.zstd_level, "; it must be from ", ZSTD_minCLevel(), " to ",
          ZSTD_maxCLevel());
  require(options.chunk_bytes > 0, "save_options::chunk_bytes must be positive");
  require(options.buffer_bytes > 0, "save_options::buffer_bytes must be positive");
}

array_plan plan_array(const array_to_save& array, const save_options& options, std::vector<std::size_t>& loads) {
  constexpr std::size_t cost_of_files = std::size_t{1} << 20;  // in bytes that take as long to write
  const placement& where = array.state.placed();
  const sharding& cut = where.cut();
  int first = 0;
  for (int id = 1; id < cut.mesh.size(cut.replicated); ++id) {
    if (loads[cut.replica(0, id)] < loads[cut.replica(0, first)]) first = id;
  }
  const slice_plan slices(where, array.type.bytes, options.replicas, first);
  for (int device = 0; device < cut.mesh.devices(); ++device) {
    const std::optional<box> part = slices.slice_of(device);
    if (part) loads[device] += cost_of_files + byte_size(part->shape, array.type.bytes);
  }
  const zarr_array stored{array.type,
                          where.shape(),
                          slices.chunk_shape(options.chunk_bytes),
                          {options.zstd_level != 0 ? compression::zstd : compression::none, true}};
  check_limits(stored, concat("save_checkpoint: the array ", in_quotes(array.name)));
  return {array.name, slices, stored};
}

manifest_array manifest_entry(const array_plan& plan) {
  const placement& where = plan.slices.where();
  manifest_array entry{plan.stored.type, plan.stored.shape, plan.stored.chunk_shape};
  entry.lengths.resize(entry.shape.rank);
  for (int d = 0; d < entry.shape.rank; ++d) {
    if (!where.cut().ragged[d]) continue;
    for (int b = 0; b < where.cut().blocks(d); ++b) entry.lengths[d].push_back(where.span_of(d, b).size());
  }
  return entry;
}

std::uint64_t add_to_fingerprint(std::uint64_t hash, const array_plan& plan, int devices) {
  hash = fingerprint(hash, crc32c(plan.name), crc32c(plan.stored.type.name), plan.slices.first_writer());
  for (int d = 0; d < plan.stored.shape.rank; ++d) hash = fingerprint(hash, plan.stored.chunk_shape[d]);
  for (int device = 0; device < devices; ++device) {
    const box part = plan.slices.slice_of(device).value_or(box{});
    for (int d = 0; d < part.shape.rank; ++d) hash = fingerprint(hash, device, part.start[d], part.shape[d]);
  }
  return hash;
}

void name_dimensions(save_plan& plan, const save_options& options) {
  if (options.dimension_names.empty()) return;
  constexpr std::string_view option = "save_options::dimension_names";
  for (const auto& entry : options.dimension_names) {
    require(plan.contents.arrays.contains(entry.first), option, " has ", in_quotes(entry.first),
            ", which is not among the arrays to save");
  }
  std::map<std::pair<std::string, std::string>, std::pair<std::string, index_t>> first_uses;  // by group and name
  for (array_plan& array : plan.arrays) {
    const dims& shape = array.stored.shape;
    const std::size_t own_name = array.name.rfind('/') + 1;
    std::vector<std::string>& names = array.stored.dimension_names;
    if (const auto given = options.dimension_names.find(array.name); given != options.dimension_names.end()) {
      names = given->second;
    } else {
      for (int d = 0; d < shape.rank; ++d) names.push_back(concat(array.name.substr(own_name), "_dim_", d));
    }
    require(std::ssize(names) == shape.rank, option, " has ", names.size(), " names for ", in_quotes(array.name),
            ", whose shape is ", shape);
    for (int d = 0; d < shape.rank; ++d) {
      require(!names[d].empty(), option, " has an empty name for ", in_quotes(array.name));
      plan.fingerprint = fingerprint(plan.fingerprint, crc32c(json_text(names[d], option)));
      const auto& [other, extent] =
          first_uses.try_emplace({array.name.substr(0, own_name), names[d]}, array.name, shape[d]).first->second;
      require(extent == shape[d], option, " gives ", in_quotes(names[d]), " the extent ", extent, " in ",
              in_quotes(other), " and ", shape[d], " in ", in_quotes(array.name));
    }
  }
}

save_plan plan_save(const save_list& list, index_t step, const save_options& options, int devices) {
  require(step >= 0, "save_checkpoint: the step is ", step, "; it cannot be negative");
  check_save_options(options);
  save_plan plan;
  plan.fingerprint = fingerprint(step, options.zstd_level);
  manifest& contents = plan.contents = {step, options.metadata, {}, list.tables};
  contents.base = list.base;
  std::vector<std::size_t> loads(devices);
  for (const array_to_save& array : list.arrays) {
    check_name_to_save(array.name);
    json_text(array.name, "save_checkpoint: an array's name");
    const array_plan& planned = plan.arrays.emplace_back(plan_array(array, options, loads));
    require(contents.arrays.emplace(array.name, manifest_entry(planned)).second, "save_checkpoint: the name ",
            in_quotes(array.name), " is used twice");
    plan.fingerprint = add_to_fingerprint(plan.fingerprint, planned, devices);
    for (std::size_t slash = 0; (slash = array.name.find('/', slash + 1)) != std::string::npos;) {
      plan.groups.insert(array.name.substr(0, slash));
    }
  }
  for (const std::string& group : plan.groups) {
    require(!contents.arrays.contains(group), "save_checkpoint: ", in_quotes(group),
            " cannot be both an array and the folder of another");
  }
  name_dimensions(plan, options);
  leaf_keys leaves;
  for (const array_to_save& array : list.arrays) leaves.emplace(array.name, array.keys);
  for (const tree_container& each : list.containers) {
    if (each.size != 0 || each.name.empty()) continue;
    require(leaves.emplace(each.name, each.keys).second, "save_checkpoint: the name ", in_quotes(each.name),
            " is used twice, once by an empty list or map");
    contents.empty.emplace(each.name, each.is_list ? "List" : "Dict");
  }
  for (const auto& [name, keys] : leaves) {
    // An array's own key needs no record, since a map of arrays takes the rest of each name for it.
    const auto inner_end = keys.end() - (keys.empty() || contents.empty.contains(name) ? 0 : 1);
    if (std::none_of(keys.begin(), inner_end, [](const tree_key& key) { return has_dot(key.text); })) continue;
    for (const tree_key& key : keys) contents.paths[name].push_back(key.text);
  }
  plan.manifest_file = manifest_draft(contents);
  plan.orbax_file = orbax_metadata_text(leaves, contents.empty);
  check_metadata_size(std::max(plan.manifest_file.longest(), plan.orbax_file.size()),
                      "save_checkpoint: the list of arrays with the caller's metadata");
  return plan;
}

}  // namespace meshax::detail

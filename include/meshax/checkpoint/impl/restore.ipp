#pragma once

#include <meshax/checkpoint/host_read.hpp>
#include <meshax/checkpoint/restore.hpp>
#include <meshax/checkpoint/restore_table.hpp>
#include <meshax/checkpoint/stored_tree.hpp>
#include <meshax/checkpoint/survey.hpp>
#include <meshax/runtime/cores.hpp>

namespace meshax::detail {

array_state restore_new(const stored_folder& from, const std::string& name, const data_type& type, array_state state,
                        const ragged_lengths& lengths, const restore_options& options) {
  cluster& devices = state.devices();
  first_failure failure;
  survey(devices, restore_call, failure, identity_of(from), crc32c(name), {});
  failure.attempt([&] {
    const std::string folder = from.path_of(name);
    const stored_array array = describe_as(from, name, type, options);
    require(array.shape.rank == state.cut.rank, folder, " has the shape ", array.shape, " of rank ", array.shape.rank,
            ", but the spec has rank ", state.cut.rank);
    const placement& where = state.known.emplace(
        state.cut, array.shape, lengths.empty() ? lengths_to_restore(from, name, state.cut, array.shape) : lengths);
    const bool on_host = devices.local(0).backend()->on_host();
    if (on_host) check_fits_in_memory(devices, where, type, folder);
    std::vector<host_box> blocks(devices.local_size());
    failure.attempt_on_each(devices, [&](int i, device_context& device) {
      const box part = where.box_of(device.id());
      state.locals[i] = allocate_block(device.backend(), part.shape, type.bytes);
      device.count_host_copy(state.locals[i].bytes(), 0);
      if (!on_host) return read_to_device(device, array, part, state.locals[i]);
      blocks[i] = {part, state.locals[i].data, type.bytes};
    });
    if (!on_host || failure.failed()) return;
    const host_read reads(array, std::move(blocks), usable_cores());
    failure.attempt_on_each(devices, [&](int i, device_context& /*device*/) { reads.run(i); });
  });
  failure.agree(devices, {restore_call});
  return state;
}

inline void restore_items(const operation& op, restore_source source, const checkpoint_items& items) {
  const stored_folder& folder = source.last();
  std::vector<tree_container> containers;
  const checkpoint_items flat = without_trees(items, &containers);
  cluster& devices = *devices_of_items(flat, op.name);
  const auto restorers = begin_items(devices, op.name, identity_of(folder), flat, &item_state::restorer);
  first_failure failure;
  failure.attempt([&] {
    for (const auto& item : restorers) item->open(source);
    if (containers.empty()) return;
    const stored_tree tree(folder);
    for (const tree_container& each : containers) {
      if (each.is_list) tree.require_no_longer(each.name, each.keys, each.size);
    }
  });
  failure.attempt_on_each(devices, [&](int i, device_context& device) {
    for (const auto& item : restorers) {
      if (!failure.failed()) item->read(i, device);
    }
  });
  table_restores tables(devices, op, failure, restorers);
  tables.check();
  if (!tables.empty()) {
    const std::shared_ptr<save_baseline> series = source.applies ? nullptr : folder.series.lock();
    if (series != nullptr) series->resume_at(folder.contents()->identity());
    tables.fill(series.get());
  }
  devices.run([&](int i, device_context& device) {
    for (const auto& item : restorers) item->commit(i, device);
  });
}

}  // namespace meshax::detail

namespace meshax {

std::optional<index_t> checkpoint::base_step() const {
  const std::optional<detail::save_identity> base = state_.base();
  return base ? std::optional(base->step) : std::nullopt;
}

std::map<std::string, std::string> checkpoint::metadata() const { return state_.metadata(); }

std::vector<std::string> checkpoint::names() const { return state_.names(); }

std::vector<index_t> checkpoint::extents(const std::string& name) const {
  const detail::dims extents = state_.describe(name).shape;
  return {extents.at, extents.at + extents.rank};
}

std::string checkpoint::data_type(const std::string& name) const {
  return std::string(state_.describe(name).type.name);
}

void restore(const checkpoint& saved, const checkpoint_items& items, const restore_options& options) {
  detail::restore_items({detail::restore_call},
                        {detail::checkpoint_chain(detail::access::state(saved)), options, false}, items);
}

void apply_delta(const checkpoint& saved, const checkpoint_items& items, const restore_options& options) {
  detail::restore_items({"apply_delta"}, {detail::checkpoint_chain(detail::access::state(saved)), options, true},
                        items);
}

}  // namespace meshax

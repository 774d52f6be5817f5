#pragma once

#include <algorithm>

#include <meshax/checkpoint/host_read.hpp>
#include <meshax/checkpoint/restore.hpp>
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

}  // namespace meshax::detail

namespace meshax {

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
  using detail::device_context;
  const detail::stored_folder& folder = detail::access::state(saved);
  std::vector<detail::tree_container> containers;
  const checkpoint_items flat = detail::without_trees(items, &containers);
  detail::cluster& devices = *detail::devices_of_items(flat, detail::restore_call);
  const detail::operation op{detail::restore_call};
  const auto restorers =
      detail::begin_items(devices, op.name, detail::identity_of(folder), flat, &detail::item_state::restorer);
  detail::first_failure failure;
  const auto attempt_stage = [&](void (detail::item_restorer::*stage)(int, device_context&)) {
    failure.attempt_on_each(devices, [&](int i, device_context& device) {
      for (const auto& item : restorers) {
        if (!failure.failed()) (*item.*stage)(i, device);
      }
    });
  };
  failure.attempt([&] {
    for (const auto& item : restorers) item->open(folder, options);
    if (containers.empty()) return;
    const detail::stored_tree tree(folder);
    for (const detail::tree_container& each : containers) {
      if (each.is_list) tree.require_no_longer(each.name, each.size);
    }
  });
  attempt_stage(&detail::item_restorer::read);

  std::vector<std::vector<detail::routed_entries*>> tables(devices.local_size());
  int strays = 0;
  for (int i = 0; i < devices.local_size() && !failure.failed(); ++i) {
    for (const auto& item : restorers) item->list_entries(i, tables[i]);
    for (const detail::routed_entries* entries : tables[i]) strays += entries->must_move() ? 1 : 0;
  }
  if (std::ranges::max(failure.agree(devices, op, strays)) > 0) {
    devices.run([&](int i, device_context& device) {
      detail::exchange_entries(device, op, devices.everyone(device.id()), tables[i]);
    });
  }
  if (!tables[0].empty()) {
    attempt_stage(&detail::item_restorer::verify);
    failure.agree(devices, op);
  }
  devices.run([&](int i, device_context& device) {
    for (const auto& item : restorers) item->commit(i, device);
  });
}

}  // namespace meshax

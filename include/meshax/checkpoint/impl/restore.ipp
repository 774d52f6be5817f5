#pragma once

#include <meshax/checkpoint/restore.hpp>

namespace meshax {

std::map<std::string, std::string> checkpoint::metadata() const {
  return state_.contents() ? state_.contents()->metadata : detail::text_map{};
}

std::vector<std::string> checkpoint::names() const { return state_.names(); }

std::vector<index_t> checkpoint::extents(const std::string& name) const {
  const detail::dims extents = state_.describe(name).shape;
  return {extents.at, extents.at + extents.rank};
}

std::string checkpoint::data_type(const std::string& name) const {
  return std::string(state_.describe(name).type.name);
}

void restore(const checkpoint& saved, const checkpoint_items& items) {
  const detail::stored_folder& folder = detail::access::state(saved);
  detail::cluster& devices = *detail::devices_of_items(items, detail::restore_call);
  std::uint64_t names = 0;
  for (const checkpoint_item& item : items) {
    const detail::item_state& state = detail::access::state(item);
    detail::require(state.prepare != nullptr, detail::restore_call, ": ", detail::in_quotes(state.name),
                    " is read-only");
    names = detail::fingerprint(names, detail::crc32c(state.name));
  }
  detail::require_same_checkpoint(devices, folder, names);
  std::vector<detail::restore_commit> commits;
  for (const checkpoint_item& item : items) {
    const detail::item_state& state = detail::access::state(item);
    commits.push_back(state.prepare(state.name, folder));
  }
  for (const detail::restore_commit& commit : commits) commit();
}

}  // namespace meshax

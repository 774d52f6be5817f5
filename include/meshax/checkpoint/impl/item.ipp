#pragma once

#include <meshax/checkpoint/item.hpp>

namespace meshax::detail {

item_state array_item(std::string name, const data_type& type, const array_state& state, const move_trail& trail,
                      bool writable) {
  state.devices();  // Refuses an array that was moved from.
  item_state item{std::move(name), state.mesh.devices};
  const auto current = [variable = following_ref<array_state>(state, trail),
                        devices = item.devices](const std::string& as) -> const array_state& {
    const array_state* array = variable.get();
    require(array != nullptr, "the array ", in_quotes(as), " has been destroyed since its checkpoint item was made");
    require(&array->devices() == devices.get(), "the array ", in_quotes(as),
            " has been replaced with one on other devices since its checkpoint item was made");
    array->placed();
    return *array;
  };
  item.collect = [current, type](const std::string& as, save_list& list) {
    list.arrays.push_back({as, type, current(as)});
  };
  if (!writable) return item;
  item.prepare = [current, type](const std::string& as, const stored_folder& from) {
    return prepare_restore(from, as, type, current(as));
  };
  return item;
}

const std::shared_ptr<cluster>& devices_of_items(const checkpoint_items& items, std::string_view call) {
  require(!items.empty(), call, ": the list of arrays is empty");
  const item_state& first = access::state(items.front());
  for (const checkpoint_item& item : items) {
    require(access::state(item).devices == first.devices, call, ": ", in_quotes(access::state(item).name), " and ",
            in_quotes(first.name), " lie on different sets of devices; make their meshes from the same set");
  }
  return first.devices;
}

}  // namespace meshax::detail

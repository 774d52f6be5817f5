#pragma once

#include <meshax/checkpoint/table_item.hpp>

namespace meshax::detail {

item_state table_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                      const std::function<table_ports()>& ports) {
  item_state item{std::move(name), devices};
  item.collect = [devices, ports](const std::string& as, save_list& list) {
    collect_table(as, devices, ports(), list);
  };
  if (!writable) return item;
  item.prepare = [devices, ports](const std::string& as, const stored_folder& from) {
    return prepare_table(as, from, *devices, ports());
  };
  return item;
}

}  // namespace meshax::detail

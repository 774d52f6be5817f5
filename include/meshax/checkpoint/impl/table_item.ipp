#pragma once

#include <meshax/checkpoint/restore_table.hpp>
#include <meshax/checkpoint/save_table.hpp>
#include <meshax/checkpoint/table_item.hpp>

namespace meshax::detail {

item_state table_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                      const std::function<table_ports()>& ports) {
  item_state item{std::move(name), devices};
  item.saver = [devices, ports](const std::string& as) { return std::make_unique<table_saver>(as, devices, ports()); };
  if (!writable) return item;
  item.restorer = [devices, ports](const std::string& as) {
    return std::make_unique<table_restorer>(as, devices->size(), ports());
  };
  return item;
}

}  // namespace meshax::detail

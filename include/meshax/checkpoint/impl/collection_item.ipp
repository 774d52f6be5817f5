#pragma once

#include <algorithm>
#include <string_view>

#include <meshax/checkpoint/collection_item.hpp>
#include <meshax/checkpoint/restore_table.hpp>
#include <meshax/checkpoint/save_table.hpp>

namespace meshax::detail {

/// A table may have any name, but an array may not. The result has no dot after the collection's, and `--` only
/// where it was cut short, so that no two names meet.
inline std::string saved_table_name(const std::string& collection, const std::string& table) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string name = collection + '.';
  for (const char c : table) {
    const auto byte = static_cast<unsigned char>(c);
    if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_') {
      name += c;
    } else {
      name += {'-', digits[byte / 16], digits[byte % 16]};
    }
  }
  // A name in another script takes up to nine bytes a letter.
  constexpr std::size_t longest = 128;
  if (name.size() <= collection.size() + 1 + longest) return name;
  name.resize(collection.size() + 1 + longest - 10);
  name += "--";
  const std::uint32_t checksum = crc32c(table);
  for (int shift = 28; shift >= 0; shift -= 4) name += digits[(checksum >> shift) % 16];
  return name;
}

/// Takes every table through each stage.
template <class Stages, class OfTable>
class collection_stages : public Stages {
 public:
  collection_stages(std::string name, std::vector<collected_table> tables)
      : name_(std::move(name)), tables_(std::move(tables)) {}

  std::uint64_t signature() const override {
    std::uint64_t all = 0;
    for (std::size_t t = 0; t < tables_.size(); ++t) {
      all = fingerprint(all, crc32c(tables_[t].name), tables_[t].declared_rows, tables_[t].ports[0]->rows_alone(),
                        parts_[t]->signature());
    }
    return all;
  }

  void report(int i, device_context& device, number_list& mine) override {
    for (const auto& part : parts_) part->report(i, device, mine);
  }

  void hear(device_numbers& all) override {
    for (const auto& part : parts_) part->hear(all);
  }

 protected:
  std::string saved_as(const collected_table& table) const { return saved_table_name(name_, table.name); }

  std::string name_;
  std::vector<collected_table> tables_;
  std::vector<std::unique_ptr<OfTable>> parts_;
};

class collection_saver final : public collection_stages<item_saver, table_saver> {
 public:
  collection_saver(std::string name, const std::shared_ptr<cluster>& devices, std::vector<collected_table> tables)
      : collection_stages(std::move(name), std::move(tables)) {
    for (const collected_table& table : tables_) {
      const auto [least, most] = std::ranges::minmax(table.steps);
      require(least == most, "save_checkpoint: table ", in_quotes(table.name), " has taken ", least,
              " steps on one device and ", most, " on another, as after a backward that failed on some; restore it, ",
              "or call set_steps on every device");
      parts_.push_back(std::make_unique<table_saver>(saved_as(table), devices, table.ports));
    }
  }

  void follow(delta_save& series) override {
    for (const auto& part : parts_) part->follow(series);
  }

  void collect(save_list& list) override {
    for (std::size_t t = 0; t < tables_.size(); ++t) {
      parts_[t]->collect(list);
      text_map& settings = list.tables.at(saved_as(tables_[t]));
      settings["collection"] = name_;
      if (tables_[t].declared_rows != 0) settings["rows"] = std::to_string(tables_[t].declared_rows);
    }
  }
};

class collection_restorer final : public collection_stages<item_restorer, table_restorer> {
 public:
  collection_restorer(std::string name, int devices, std::vector<collected_table> tables)
      : collection_stages(std::move(name), std::move(tables)) {
    for (const collected_table& table : tables_)
      parts_.push_back(std::make_unique<table_restorer>(saved_as(table), devices, table.ports));
  }

  void open(restore_source& source) override {
    const stored_folder& from = source.last();
    if (from.contents() != nullptr) compare_configurations(from, *from.contents());
    for (const auto& part : parts_) part->open(source);
  }

  void read(int i, device_context& device) override {
    for (const auto& part : parts_) part->read(i, device);
  }

  void list_tables(std::vector<table_restorer*>& all) override {
    for (const auto& part : parts_) part->list_tables(all);
  }

 private:
  void compare_configurations(const stored_folder& from, const manifest& contents) const {
    const std::string collection = concat(restore_call, ": the collection ", in_quotes(name_));
    std::map<std::string, text_map> others = contents.tables;
    bool whole = false;
    for (const collected_table& table : tables_) {
      const std::string saved = saved_as(table);
      const std::string rows = concat(entries_name(contents, saved), ".rows");
      require(contents.tables.contains(saved) && contents.arrays.contains(rows), collection, " has a table ",
              in_quotes(table.name), ", but ", from.path(), " has no table ", in_quotes(saved));
      const dims& shape = contents.arrays.at(rows).shape;
      const index_t width = table.ports[0]->columns()[1].width;
      require(shape.rank == 2 && shape[1] == width, collection, " gives table ", in_quotes(table.name), " the width ",
              width, ", but its saved rows have the shape ", shape);
      require(table.declared_rows == 0 || shape[0] <= table.declared_rows, collection, " declares ",
              table.declared_rows, " rows for table ", in_quotes(table.name), ", but ", shape[0], " were saved");
      whole = !table.ports[0]->rows_alone();
      others.erase(saved);
    }
    // A run that went on without a table would lose it at its next save.
    for (auto& [saved, settings] : others) {
      require(!whole || settings["collection"] != name_, collection, " lacks the saved table ", in_quotes(saved),
              "; add the table, or restore the others with rows_alone");
    }
  }
};

item_state collection_item(std::string name, const std::shared_ptr<cluster>& devices, bool writable,
                           const std::function<std::vector<collected_table>()>& tables) {
  item_state item{std::move(name), devices};
  item.saver = [devices, tables](const std::string& as) {
    return std::make_unique<collection_saver>(as, devices, tables());
  };
  if (!writable) return item;
  item.restorer = [devices, tables](const std::string& as) {
    return std::make_unique<collection_restorer>(as, devices->size(), tables());
  };
  return item;
}

}  // namespace meshax::detail

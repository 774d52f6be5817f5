#pragma once

#include <meshax/checkpoint/host_read.hpp>
#include <meshax/checkpoint/item.hpp>
#include <meshax/runtime/cores.hpp>

namespace meshax::detail {

/// An array that was built from local blocks learns its shape in the survey.
template <class Stages>
class surveyed_array : public Stages {
 public:
  surveyed_array(std::string name, const data_type& type, const array_state& array)
      : name_(std::move(name)), type_(type), array_(array) {
    array.place_if_local("the array");
    placed_ = array.known.has_value();
  }

  std::uint64_t signature() const override { return fingerprint(placed_, array_.cut.rank); }

  void report(int i, device_context& /*device*/, number_list& mine) override {
    if (placed_) return;
    for (int d = 0; d < array_.cut.rank; ++d) mine.add(array_.locals[i].shape[d]);
  }

  void hear(device_numbers& all) override {
    if (placed_) return;
    std::vector<dims> shapes(array_.devices().size(), dims{array_.cut.rank});
    for (int id = 0; id < std::ssize(shapes); ++id) {
      for (int d = 0; d < array_.cut.rank; ++d) shapes[id][d] = all.next(id);
    }
    array_.known = placement::of_blocks(
        array_.cut, [&](int id) -> const dims& { return shapes[id]; }, concat("the array ", in_quotes(name_)));
  }

 protected:
  std::string name_;
  data_type type_;
  const array_state& array_;

 private:
  bool placed_;
};

class array_saver final : public surveyed_array<item_saver> {
 public:
  array_saver(std::string name, const data_type& type, const array_state& array, std::vector<tree_key> keys)
      : surveyed_array(std::move(name), type, array), keys_(std::move(keys)) {}

  void collect(save_list& list) override { list.arrays.push_back({name_, type_, array_, keys_}); }

 private:
  std::vector<tree_key> keys_;
};

class array_restorer final : public surveyed_array<item_restorer> {
 public:
  using surveyed_array::surveyed_array;

  void open(restore_source& source) override {
    const stored_folder& from = source.last();
    const placement& where = array_.placed();
    const std::string folder = from.path_of(name_);
    stored_ = describe_as(from, name_, type_, source.options);
    require(stored_.shape == where.shape(), folder, " has the shape ", stored_.shape,
            ", but the array to restore it into has the shape ", where.shape());
    check_fits_in_memory(array_.devices(), where, type_, folder);
    std::vector<host_box> blocks;
    for (int i = 0; i < array_.devices().local_size(); ++i) {
      const box part = where.box_of(array_.devices().first_local() + i);
      blocks.push_back(
          {part, staged_.emplace_back(allocate_host(byte_size(part.shape, type_.bytes))).get(), type_.bytes});
    }
    reads_ = std::make_unique<const host_read>(stored_, std::move(blocks), usable_cores());
  }

  void read(int i, device_context& /*device*/) override { reads_->run(i); }

  void commit(int i, device_context& device) override {
    device.upload(array_.locals[i].data, staged_[i].get(), array_.locals[i].bytes());
    device.count_host_copy(array_.locals[i].bytes(), 0);
    staged_[i].reset();
  }

 private:
  stored_array stored_;
  std::vector<host_bytes> staged_;
  std::unique_ptr<const host_read> reads_;
};

item_state array_item(std::string name, const data_type& type, const array_state& state, const move_trail& trail,
                      bool writable, std::vector<tree_key> keys) {
  state.devices();  // Refuses an array that was moved from.
  item_state item{std::move(name), state.mesh.devices};
  const auto current = [variable = following_ref<array_state>(state, trail),
                        devices = item.devices](const std::string& as) -> const array_state& {
    const array_state* array = variable.get();
    require(array != nullptr, "the array ", in_quotes(as), " has been destroyed since its checkpoint item was made");
    require(&array->devices() == devices.get(), "the array ", in_quotes(as),
            " has been replaced with one on other devices since its checkpoint item was made");
    return *array;
  };
  item.saver = [current, type, keys = std::move(keys)](const std::string& as) {
    return std::make_unique<array_saver>(as, type, current(as), keys);
  };
  if (!writable) return item;
  item.restorer = [current, type](const std::string& as) {
    return std::make_unique<array_restorer>(as, type, current(as));
  };
  return item;
}

std::string item_name(const tree_path& at) {
  if (at.parent == nullptr) return std::string(at.name);
  return concat(at.call(), at.call().empty() ? "" : ".", at);
}

checkpoint_items without_trees(const checkpoint_items& items, std::vector<tree_container>* containers) {
  tree_items all;
  for (const checkpoint_item& item : items) {
    const item_state& state = access::state(item);
    if (state.list) {
      state.list(all);
    } else {
      all.arrays.push_back(state);
    }
  }
  if (containers != nullptr) *containers = std::move(all.containers);
  checkpoint_items flat;
  flat.reserve(all.arrays.size());
  for (item_state& state : all.arrays) flat.push_back(access::make<checkpoint_item>(std::move(state)));
  return flat;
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

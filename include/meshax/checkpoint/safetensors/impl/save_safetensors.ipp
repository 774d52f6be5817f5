#pragma once

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include <meshax/checkpoint/joint_save.hpp>
#include <meshax/checkpoint/safetensors/header.hpp>
#include <meshax/checkpoint/safetensors/save_safetensors.hpp>
#include <meshax/checkpoint/save.hpp>

namespace meshax::detail {

inline constexpr std::string_view safetensors_call = "save_safetensors";

/// A tensor is one run of bytes, so a device writes each row of its slice on its own. Where those are very short, this
/// shape of chunk has the first device of a row fetch the rest.
inline dims shortest_write(const array_plan& plan, int devices) {
  constexpr std::size_t worth_a_call = 512;
  const dims& shape = plan.stored.shape;
  dims widest{shape.rank};
  for (int device = 0; device < devices; ++device) {
    const box slice = plan.slices.slice_of(device).value_or(box{});
    for (int d = 0; d < slice.shape.rank; ++d) widest[d] = greater(widest[d], slice.shape[d]);
  }
  dims chunk = shape;
  std::fill_n(chunk.at, chunk.rank, 1);
  for (int d = shape.rank - 1; d > 0 && byte_size(chunk.with(d, widest[d]), plan.stored.type.bytes) < worth_a_call;
       --d) {
    chunk[d] = greater(1, shape[d]);
  }
  return chunk;
}

/// The leader makes each file at its full size, and every device writes its slices in place.
class safetensors_save : joint_save {
 public:
  safetensors_save(std::shared_ptr<cluster> devices, const std::filesystem::path& path, const save_list& list)
      : joint_save(std::move(devices), safetensors_call, path), path_(path), list_(list) {}

  void run(const safetensors_options& options) {
    failure_.attempt([&] {
      plan_arrays();
      plan_files(options);
    });
    choose_folder(path_, fingerprint_, !one_file());
    share_folder([&] { create_files(); });
    devices_->run([&](int i, device_context& device) { write(i, device); });
    agree();
    if (leads()) failure_.attempt([&] { one_file() ? staging_.publish_file(safetensors_model) : staging_.publish(); });
    agree();
  }

 private:
  struct shard {
    std::vector<std::size_t> arrays;
    safetensors_header header;
    std::string name;
    std::string front;
  };

  bool one_file() const { return path_.extension() == ".safetensors"; }
  std::string staged(std::string_view name) const { return concat(staging_.path(), "/", name); }
  std::size_t bytes_of(std::size_t a) const { return byte_size(plans_[a].stored.shape, plans_[a].stored.type.bytes); }

  void plan_arrays() {
    for (const auto& [name, settings] : list_.tables) {
      require(!settings.contains("sets"), call_, ": the rings' tables ", in_quotes(name),
              " differ, which only save_checkpoint can record");
    }
    std::vector<std::size_t> loads(devices_->size());
    std::set<std::string_view> names;
    for (const array_to_save& array : list_.arrays) {
      const std::string name = in_quotes(array.name);
      require(array.name != safetensors_metadata_key, call_, ": the name ", name, " is reserved");
      require(names.insert(array.name).second, call_, ": the name ", name, " is used twice");
      require(!safetensors_type_name(array.type).empty(), call_, ": ", name, " holds ", array.type.name,
              ", which the format lacks; use complex64, or save_checkpoint");
      require(within_limit(array.state.placed().shape(), array.type.bytes, max_chunk_bytes), call_, ": ", name,
              " is over the limit of ", max_chunk_bytes, " bytes for a tensor");
      array_plan& plan = plans_.emplace_back(plan_array(array, {}, loads));
      plan.stored.chunk_shape = shortest_write(plan, devices_->size());
      fingerprint_ = add_to_fingerprint(fingerprint_, plan, devices_->size());
    }
  }

  void plan_files(const safetensors_options& options) {
    require(options.shard_bytes > 0, "safetensors_options::shard_bytes must be positive");
    std::size_t filled = 0;
    for (std::size_t a = 0; a < plans_.size(); ++a) {
      if (shards_.empty() || (!one_file() && filled > 0 && filled + bytes_of(a) > options.shard_bytes)) {
        shards_.emplace_back();
        filled = 0;
      }
      shards_.back().arrays.push_back(a);
      filled += bytes_of(a);
    }
    if (shards_.empty()) shards_.emplace_back();
    require(shards_.size() <= max_safetensors_shards, call_, ": ", shards_.size(), " shards are over the limit of ",
            max_safetensors_shards, "; raise safetensors_options::shard_bytes");
    const auto five_digits = [](std::size_t number) { return std::to_string(100000 + number).substr(1); };
    std::map<std::string, std::string> shard_of;
    std::uint64_t total = 0;
    for (std::size_t s = 0; s < shards_.size(); ++s) {
      shard& one = shards_[s];
      one.name = shards_.size() == 1
                     ? std::string(safetensors_model)
                     : concat("model-", five_digits(s + 1), "-of-", five_digits(shards_.size()), ".safetensors");
      // With the widest elements first, every tensor is aligned for readers that map the file.
      std::ranges::sort(one.arrays, {}, [&](std::size_t a) { return std::pair(-plans_[a].stored.type.bits(), a); });
      one.header.metadata = options.metadata;
      for (const std::size_t a : one.arrays) {
        const array_plan& plan = plans_[a];
        one.header.tensors[plan.name] = {plan.stored.type, plan.stored.shape, one.header.data_bytes, bytes_of(a)};
        one.header.data_bytes += bytes_of(a);
        shard_of[plan.name] = one.name;
      }
      one.front = safetensors_header_bytes(one.header);
      total += one.header.data_bytes;
      fingerprint_ = fingerprint(fingerprint_, crc32c(one.front), one_file());
    }
    if (shards_.size() > 1) index_ = safetensors_index_text(shard_of, total);
    check_metadata_size(index_.size(), "save_safetensors: the index");
  }

  void create_files() {
    sweep_partial_saves(path_.parent_path(), [&](std::string_view name) { return name == path_.filename().native(); });
    staging_.create();
    sync_queue unsynced(32);
    for (const shard& one : shards_) {
      file created = file::create(staged(one.name));
      created.append(std::as_bytes(std::span(one.front)));
      created.resize(one.front.size() + one.header.data_bytes);
      unsynced.add(std::move(created));
    }
    if (!index_.empty()) unsynced.add_text(staged(safetensors_index), index_);
    unsynced.drain();
  }

  /// A device that has failed still hands over what others need.
  void write(int i, device_context& device) {
    host_scratch buffer;
    for (const shard& one : shards_) {
      std::optional<file> opened;
      for (const std::size_t a : one.arrays) {
        array_writer writer = list_.arrays[a].writer(plans_[a], i, device);
        fetch_borders(device, devices_->everyone(device.id()), std::span(&writer, 1));
        const std::optional<box> part = plans_[a].written_by(device.id());
        failure_.attempt([&] {
          if (!part || failure_.failed()) return;
          if (!opened) opened.emplace(file::reopen(staged(one.name)));
          write_part(writer, *part, *opened, one.front.size() + one.header.tensors.at(plans_[a].name).offset, buffer);
        });
      }
      failure_.attempt([&] {
        if (opened && !failure_.failed()) opened->sync();
      });
    }
  }

  static void write_part(const array_writer& writer, const box& part, const file& to, std::uint64_t start,
                         host_scratch& buffer) {
    const zarr_array& array = writer.plan().stored;
    const dims strides = dense_strides(array.shape, array.type.bytes);
    for_each_slab(part, array.type.bytes, save_options{}.buffer_bytes, [&](const box& slab) {
      const std::byte* data = writer.bytes_of(slab, buffer);
      std::size_t run_bytes = array.type.bytes;
      for (int d = slab.shape.rank - 1; d >= 0; --d) {
        run_bytes *= slab.shape[d];
        if (slab.shape[d] != array.shape[d]) break;
      }
      for_each_slab(slab, array.type.bytes, run_bytes, [&](const box& run) {
        std::uint64_t offset = start;
        for (int d = 0; d < strides.rank; ++d) offset += run.start[d] * strides[d];
        to.write(offset, {data, run_bytes});
        data += run_bytes;
      });
      // Rows that share pages with another device's would go to the disk twice.
      if (run_bytes >= (std::size_t{1} << 20)) to.start_writeback();
    });
  }

  std::filesystem::path path_;
  const save_list& list_;
  std::vector<array_plan> plans_;  // in the order of the list
  std::vector<shard> shards_;
  std::string index_;
  std::uint64_t fingerprint_ = 0;
};

}  // namespace meshax::detail

namespace meshax {

void save_safetensors(const std::filesystem::path& path, const checkpoint_items& items,
                      const safetensors_options& options) {
  const checkpoint_items flat = detail::without_trees(items);
  const std::filesystem::path target = detail::checkpoint_path(path);
  const std::shared_ptr<detail::cluster>& devices = detail::devices_of_items(flat, detail::safetensors_call);
  const detail::save_list list = detail::collect_items(*devices, detail::safetensors_call, -1, flat);
  detail::safetensors_save(devices, target, list).run(options);
}

}  // namespace meshax

#pragma once

// One device's part in saving one array.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <meshax/array/host_copy.hpp>
#include <meshax/checkpoint/save_options.hpp>
#include <meshax/checkpoint/zarr/array_metadata.hpp>
#include <meshax/checkpoint/zarr/chunk_encoder.hpp>

namespace meshax::detail {

/// What every process derives alike for one array.
struct array_plan {
  std::string name;
  slice_plan slices;
  zarr_array stored;

  /// A device writes the chunks whose first element lies in its slice. That is the slice itself unless the array is
  /// ragged.
  std::optional<box> written_by(int device) const {
    std::optional<box> part = slices.slice_of(device);
    if (!part) return part;
    for (int d = 0; d < stored.shape.rank; ++d) {
      const index_t stop = round_up(part->start[d] + part->shape[d], stored.chunk_shape[d]);
      part->start[d] = round_up(part->start[d], stored.chunk_shape[d]);
      part->shape[d] = greater(0, lesser(stop, stored.shape[d]) - part->start[d]);
    }
    return part->empty() ? std::nullopt : part;
  }

  /// What `writer` writes of the slice of `holder`, and lacks in its own block.
  std::optional<box> handed_over(int holder, int writer) const {
    const std::optional<box> held = slices.slice_of(holder);
    const std::optional<box> written = written_by(writer);
    if (!held || !written || slices.where().box_of(holder) == slices.where().box_of(writer)) return std::nullopt;
    const box part = intersect(*held, *written);
    return part.empty() ? std::nullopt : std::optional(part);
  }
};

/// What one thread reuses from array to array.
struct write_tools {
  write_tools(const save_options& given, std::size_t most_open)
      : options(given), encoder(given.zstd_level), unsynced(most_open) {}

  const save_options& options;
  chunk_encoder encoder;
  sync_queue unsynced;
  host_scratch buffer;
};

class array_writer {
 public:
  /// `block` may have longer rows than the array, of which the first elements count.
  array_writer(const array_plan& plan, device_context& device, block_state block)
      : plan_(&plan),
        device_(&device),
        block_(std::move(block)),
        held_(plan.slices.where().box_of(device.id())),
        written_(plan.written_by(device.id())) {}

  /// Zarr's grid is regular and ragged blocks are not, so a chunk can reach into other devices' blocks. This fetches
  /// those ends. Collective.
  void fetch_borders(const device_group& everyone) {
    const sharding& cut = plan_->slices.where().cut();
    if (std::ranges::count(cut.ragged, true) == 0) return;
    std::vector<block_state> outgoing;
    std::vector<std::pair<box, block_state>> incoming;
    std::vector<transfer> transfers;
    for (const int peer : everyone.members) {
      if (const std::optional<box> part = plan_->handed_over(device_->id(), peer)) {
        const block_state& dense = outgoing.emplace_back(packed(block_, relative_to(*part, held_)));
        transfers.push_back(send_to(peer, dense.data, dense.bytes()));
      }
      if (const std::optional<box> part = plan_->handed_over(peer, device_->id())) {
        const block_state& dense =
            incoming.emplace_back(*part, allocate_block(device_->backend(), part->shape, element_bytes())).second;
        transfers.push_back(receive_from(peer, dense.data, dense.bytes()));
      }
    }
    exchange link(*device_, {"save_checkpoint", plan_->stored.type.name, plan_->stored.shape});
    link.post(everyone, transfers);
    link.finish();
    for (const auto& [part, dense] : incoming) copy_to_host(*device_, keep(part).at(part), dense, whole(part.shape));
  }

  /// Copies this device's share to the host. Afterwards, any thread may call write, and the array may change.
  void snapshot(std::size_t step_bytes) {
    if (written_) {
      const box part = intersect(*written_, held_);
      const host_box copy = keep(part);
      // In steps, because a GPU packs a strided box in memory of its own.
      for_each_slab(part, element_bytes(), step_bytes, [&](const box& slab) { download(slab, copy); });
    }
    block_ = {};
    on_device_ = false;
  }

  /// Everything is durable once `tools.unsynced` is drained.
  void write(const std::string& root, write_tools& tools) {
    const bool describes = plan_->slices.first_writer() == device_->id();
    if (!written_ && !describes) return;
    const std::string folder = concat(root, "/", plan_->name);
    make_folder(folder);
    if (describes) {
      tools.unsynced.add_text(folder + "/zarr.json", zarr_array_text(plan_->stored, tools.options.zstd_level));
    }
    if (written_) {
      for_each_tile(*written_, plan_->stored.chunk_shape, [&](const dims& position, const box& chunk) {
        tools.unsynced.add(write_chunk(concat(folder, "/", plan_->stored.chunk_key(position)), chunk, tools));
      });
    }
    tools.unsynced.add(file::folder(folder));
    copies_.clear();
    storage_.clear();
  }

 private:
  std::size_t element_bytes() const { return plan_->stored.type.bytes; }

  host_box keep(const box& part) {
    std::byte* data = storage_.emplace_back(allocate_host(byte_size(part.shape, element_bytes()))).get();
    return copies_.emplace_back(host_box{part, data, element_bytes()});
  }

  void download(const box& part, const host_box& to) const {
    if (!part.empty()) copy_to_host(*device_, to.at(part), block_, relative_to(part, held_));
  }

  /// The bytes of `slab`: where they already lie, if they do so in one run, or else gathered in `buffer`.
  const std::byte* bytes_of(const box& slab, host_scratch& buffer) const {
    const std::size_t bytes = byte_size(slab.shape, element_bytes());
    if (on_device_ && device_->backend()->on_host() && intersect(slab, held_) == slab) {
      if (const std::byte* run = host_box{{held_.start, block_.shape}, block_.data, element_bytes()}.run_of(slab)) {
        device_->count_host_copy(0, bytes);
        return run;
      }
    }
    for (const host_box& copy : copies_) {
      if (const std::byte* run = copy.run_of(slab)) return run;
    }
    const host_box gathered{slab, buffer.reserve(bytes), element_bytes()};
    // Zarr stores whole chunks at the edges too.
    if (intersect(slab, whole(plan_->stored.shape)) != slab) std::memset(gathered.data, 0, bytes);
    if (on_device_) download(intersect(slab, held_), gathered);
    for (const host_box& copy : copies_) gathered.copy_from(copy);
    return gathered.data;
  }

  file write_chunk(std::string path, const box& chunk, write_tools& tools) const {
    file stored = file::create(std::move(path));
    tools.encoder.start(byte_size(chunk.shape, element_bytes()));
    for_each_slab(chunk, element_bytes(), tools.options.buffer_bytes, [&](const box& slab) {
      tools.encoder.put(stored, {bytes_of(slab, tools.buffer), byte_size(slab.shape, element_bytes())});
    });
    tools.encoder.finish(stored);
    return stored;
  }

  const array_plan* plan_;
  device_context* device_;
  block_state block_;
  box held_;
  std::optional<box> written_;
  bool on_device_ = true;
  std::vector<host_box> copies_;
  std::vector<host_bytes> storage_;
};

}  // namespace meshax::detail

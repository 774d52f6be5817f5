#pragma once

#include <meshax/checkpoint/zarr/array_writer.hpp>

namespace meshax::detail {

std::optional<box> array_plan::written_by(int device) const {
  std::optional<box> part = slices.slice_of(device);
  if (!part) return part;
  for (int d = 0; d < stored.shape.rank; ++d) {
    const index_t stop = round_up(part->start[d] + part->shape[d], stored.chunk_shape[d]);
    part->start[d] = round_up(part->start[d], stored.chunk_shape[d]);
    part->shape[d] = greater(0, lesser(stop, stored.shape[d]) - part->start[d]);
  }
  return part->empty() ? std::nullopt : part;
}

std::optional<box> array_plan::handed_over(int holder, int writer) const {
  const std::optional<box> held = slices.slice_of(holder);
  const std::optional<box> written = written_by(writer);
  if (!held || !written || slices.where().box_of(holder) == slices.where().box_of(writer)) return std::nullopt;
  const box part = intersect(*held, *written);
  return part.empty() ? std::nullopt : std::optional(part);
}

void array_plan::take_checksums(int device, std::span<const std::uint32_t>& reported, chunk_checksums& all) const {
  const std::optional<box> written = written_by(device);
  if (!written) return;
  for_each_tile(*written, stored.chunk_shape, [&](const dims& position, const box& /*chunk*/) {
    require(!reported.empty(), "save_checkpoint: the report of device ", device, " lacks chunks of ", in_quotes(name));
    all.set(position, reported.front());
    reported = reported.subspan(1);
  });
}

void array_plan::describe(const std::string& root, const chunk_checksums& all, int zstd_level,
                          sync_queue& unsynced) const {
  unsynced.add_text(concat(root, "/", name, "/zarr.json"), zarr_array_text(stored, zstd_level, all));
}

array_writer::array_writer(const array_plan& plan, device_context& device, block_state block, row_reader rows)
    : plan_(&plan),
      device_(&device),
      block_(std::move(block)),
      rows_(std::move(rows)),
      held_(plan.slices.where().box_of(device.id())),
      written_(plan.written_by(device.id())) {}

void array_writer::offer_borders(const device_group& everyone, std::vector<transfer>& transfers) {
  for (const int peer : everyone.members) {
    if (const std::optional<box> part = plan_->handed_over(device_->id(), peer)) {
      const auto [block, within] = locate(*part);
      const block_state& dense = outgoing_.emplace_back(packed(block, within));
      transfers.push_back(send_to(peer, dense.data, dense.bytes()));
    }
    if (const std::optional<box> part = plan_->handed_over(peer, device_->id())) {
      const block_state& dense =
          incoming_.emplace_back(*part, allocate_block(device_->backend(), part->shape, element_bytes())).second;
      transfers.push_back(receive_from(peer, dense.data, dense.bytes()));
    }
  }
}

void array_writer::keep_borders() {
  for (const auto& [part, dense] : incoming_) copy_to_host(*device_, keep(part).at(part), dense, whole(part.shape));
  outgoing_.clear();
  incoming_.clear();
}

void fetch_borders(device_context& device, const device_group& everyone, std::span<array_writer> writers) {
  // A border is about a chunk at most, and takes device memory until it has arrived.
  constexpr std::size_t bytes_in_a_post = std::size_t{64} << 20;
  while (!writers.empty()) {
    std::vector<transfer> transfers;
    std::size_t taken = 0;
    std::size_t bytes = 0;
    for (; taken < writers.size() && bytes < bytes_in_a_post; ++taken) {
      const array_plan& plan = writers[taken].plan();
      if (!plan.slices.crosses_blocks(plan.stored.chunk_shape)) continue;
      bytes += byte_size(plan.stored.chunk_shape, plan.stored.type.bytes);
      writers[taken].offer_borders(everyone, transfers);
    }
    if (bytes == 0) return;
    exchange link(device, {"save_checkpoint"});
    link.post(everyone, transfers);
    link.finish();
    for (array_writer& writer : writers.first(taken)) writer.keep_borders();
    writers = writers.subspan(taken);
  }
}

void array_writer::snapshot(std::size_t step_bytes) {
  if (written_) {
    const box part = intersect(*written_, held_);
    const host_box copy = keep(part);
    // In steps, because a GPU packs a strided box in memory of its own.
    for_each_slab(part, element_bytes(), step_bytes, [&](const box& slab) { download(slab, copy); });
  }
  block_ = {};
  rows_ = {};
  on_device_ = false;
}

void array_writer::write(const std::string& root, write_tools& tools) {
  if (!written_) return;
  const std::string folder = concat(root, "/", plan_->name);
  make_folder(folder);
  const std::size_t earlier = tools.checksums.size();
  for_each_tile(*written_, plan_->stored.chunk_shape, [&](const dims& position, const box& chunk) {
    tools.unsynced.add(write_chunk(concat(folder, "/", plan_->stored.chunk_key(position)), chunk, tools));
    tools.checksums.push_back(tools.encoder.checksum());
  });
  if (plan_->described_by(device_->id())) {
    chunk_checksums all(grid_of(plan_->stored.shape, plan_->stored.chunk_shape));
    auto own = std::span<const std::uint32_t>(tools.checksums).subspan(earlier);
    plan_->take_checksums(device_->id(), own, all);
    plan_->describe(root, all, tools.options.zstd_level, tools.unsynced);
  }
  tools.unsynced.add(file::folder(folder));
  copies_.clear();
  storage_.clear();
}

host_box array_writer::keep(const box& part) {
  std::byte* data = storage_.emplace_back(allocate_host(byte_size(part.shape, element_bytes()))).get();
  return copies_.emplace_back(host_box{part, data, element_bytes()});
}

std::pair<block_state, box> array_writer::locate(const box& part) const {
  box within = relative_to(part, held_);
  if (!rows_) return {block_, within};
  const index_t first = std::exchange(within.start[0], 0);
  return {rows_({first, first + within.shape[0]}), within};
}

void array_writer::download(const box& part, const host_box& to) const {
  if (part.empty()) return;
  const auto [block, within] = locate(part);
  copy_to_host(*device_, to.at(part), block, within);
}

const std::byte* array_writer::bytes_of(const box& slab, host_scratch& buffer) const {
  const std::size_t bytes = byte_size(slab.shape, element_bytes());
  if (on_device_ && !rows_ && device_->backend()->on_host() && intersect(slab, held_) == slab) {
    if (const std::byte* run = host_box{held_, block_.data, element_bytes()}.run_of(slab)) {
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

file array_writer::write_chunk(std::string path, const box& chunk, write_tools& tools) const {
  file stored = file::create(std::move(path));
  tools.encoder.start(byte_size(chunk.shape, element_bytes()));
  for_each_slab(chunk, element_bytes(), tools.options.buffer_bytes, [&](const box& slab) {
    tools.encoder.put(stored, {bytes_of(slab, tools.buffer), byte_size(slab.shape, element_bytes())});
  });
  tools.encoder.finish(stored);
  return stored;
}

}  // namespace meshax::detail

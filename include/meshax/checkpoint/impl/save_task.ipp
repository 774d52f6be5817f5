#pragma once

#include <meshax/checkpoint/save_task.hpp>

namespace meshax::detail {

save_task::save_task(std::shared_ptr<cluster> devices, const save_list& list, save_target target, save_options options)
    : joint_save(std::move(devices), "save_checkpoint", target.path),
      target_(std::move(target)),
      options_(std::move(options)),
      writers_(devices_->local_size()),
      checksums_(devices_->size()) {
  failure_.attempt([&] { plan_ = plan_save(list, target_.step, options_, devices_->size()); });
  choose_folder(target_.path, plan_.fingerprint, true);
  devices_->run([&](int i, device_context& device) {
    writers_[i].reserve(plan_.arrays.size());
    for (std::size_t a = 0; a < plan_.arrays.size(); ++a) {
      writers_[i].push_back(list.arrays[a].writer(plan_.arrays[a], i, device));
    }
    fetch_borders(device, devices_->everyone(device.id()), writers_[i]);
  });
  share_folder([&] { prepare_folder(); });
}

void save_task::run() {
  failure_.attempt_on_each(*devices_, [&](int i, device_context& /*device*/) { write(i); });
  if (!leads() && !failure_.failed()) failure_.attempt([&] { report_done(); });
  agree();
  if (leads()) failure_.attempt([&] { commit(); });
  agree();
}

void save_task::start() {
  failure_.attempt_on_each(*devices_, [&](int i, device_context& /*device*/) {
    for (array_writer& writer : writers_[i]) writer.snapshot(options_.buffer_bytes);
  });
  agree();
  unheard_.emplace(target_.path, devices_->options().deadline);
  failure_.attempt([&] { background_ = std::thread([this] { run_in_background(); }); });
  if (!background_.joinable()) end_background();
}

void save_task::prepare_folder() {
  if (target_.admit) admission_ = target_.admit();
  sweep_partial_saves(target_.path.parent_path(), target_.sweeps);
  staging_.create();
  for (const std::string& group : plan_.groups) make_folder(concat(staging_.path(), "/", group));
}

void save_task::write(int i) {
  // A process may usually have 1024 files open, and most of those are the caller's.
  write_tools tools(options_, std::clamp(192 / devices_->local_size(), 1, 96));
  for (array_writer& writer : writers_[i]) {
    if (failure_.failed()) return;
    writer.write(staging_.path(), tools);
  }
  tools.unsynced.drain();
  checksums_[devices_->first_local() + i] = std::move(tools.checksums);
}

void save_task::report_done() const {
  staging_.report_done(devices_->first_local(), checksums_[devices_->first_local()]);
}

void save_task::describe_arrays(sync_queue& unsynced) {
  std::vector<std::span<const std::uint32_t>> reported(checksums_.begin(), checksums_.end());
  for (const array_plan& array : plan_.arrays) {
    chunk_checksums all(grid_of(array.stored.shape, array.stored.chunk_shape));
    bool described = false;
    for (int device = 0; device < devices_->size(); ++device) {
      array.take_checksums(device, reported[device], all);
      described = described || array.described_by(device);
    }
    plan_.contents.arrays.at(array.name).chunks_crc32c = all.checksum();
    if (described) continue;
    const std::string folder = concat(staging_.path(), "/", array.name);
    make_folder(folder);
    array.describe(staging_.path(), all, options_.zstd_level, unsynced);
    unsynced.add(file::folder(folder));
  }
}

void save_task::commit() {
  if (!devices_->all_local()) staging_.await_others(checksums_, devices_->options().deadline);
  sync_queue unsynced(32);
  describe_arrays(unsynced);
  for (const std::string& group : plan_.groups) {
    unsynced.add_text(concat(staging_.path(), "/", group, "/zarr.json"), plain_group_text);
    unsynced.add(file::folder(concat(staging_.path(), "/", group)));
  }
  unsynced.add_text(staging_.path() + "/_METADATA", plan_.orbax_file);
  unsynced.add_text(staging_.path() + "/zarr.json", plan_.manifest_file.finish(plan_.contents));
  unsynced.drain();
  staging_.publish();
  if (target_.after_commit) target_.after_commit(plan_.contents.identity());
}

void save_task::run_in_background() {
  std::vector<std::thread> others;
  failure_.attempt([&] {
    for (int i = 1; i < devices_->local_size(); ++i) {
      others.emplace_back([this, i] { failure_.attempt([&] { write(i); }); });
    }
    write(0);
  });
  for (std::thread& other : others) other.join();
  if (!failure_.failed()) failure_.attempt([&] { leads() ? commit() : report_done(); });
  end_background();
}

void save_task::end_background() {
  if (failure_.failed() && !staging_.discard()) failure_.blame_others();
  writers_.clear();
  admission_.reset();
  if (unheard_) unheard_->finish(failure_.message());
}

}  // namespace meshax::detail

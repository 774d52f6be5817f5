#pragma once

#include <algorithm>

#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

std::optional<std::string_view> attempted_name(std::string_view entry) {
  if (!entry.starts_with(partial_prefix)) return std::nullopt;
  entry.remove_prefix(partial_prefix.size());
  if (entry.ends_with(".trash")) entry.remove_suffix(6);
  const std::size_t dash = entry.rfind('-');
  if (dash == std::string_view::npos || !is_number(entry.substr(dash + 1))) return std::nullopt;
  return entry.substr(0, dash);
}

std::string listing_file(const std::string& folder) {
  for (const std::string_view name : {std::string_view("zarr.json"), safetensors_model, safetensors_index}) {
    const std::string path = concat(folder, "/", name);
    if (path_exists(path) && !is_folder(path)) return std::string(name);
  }
  return "";
}

bool holds_unfinished_save(const std::string& folder) {
  return listing_file(folder).empty() &&
         std::ranges::any_of(list_folder(folder), [](const std::string& entry) { return attempted_name(entry) == ""; });
}

staging_folder::staging_folder(std::filesystem::path target, std::uint64_t token, bool inside, std::string_view call)
    : target_(std::move(target)),
      inside_(inside),
      call_(call),
      path_(inside ? target_ / concat(partial_prefix, "-", token)
                   : target_.parent_path() / concat(partial_prefix, target_.filename().native(), "-", token)) {}

const std::string& staging_folder::path() const { return path_; }

void staging_folder::create() {
  require(!names_unfinished_save(target_.filename().native()), call_, ": the name of ", target_.native(),
          " is reserved for saves that have not finished; choose another path");
  const auto require_vacant = [&] {
    const auto harmless = [&](const std::string& entry) { return entry == lost_and_found || target_ / entry == path_; };
    require(inside_ ? std::ranges::all_of(list_folder(target_), harmless) : !path_exists(target_), call_, ": ",
            target_.native(), " already exists, and a save never overwrites; choose another path");
  };
  if (inside_) sweep_partial_saves(target_, [](std::string_view name) { return name.empty(); });
  require_vacant();
  make_durable_folders(target_.parent_path());
  if (::mkdir(path_.c_str(), 0777) != 0) fail_on_file("create", path_);
  folder_lock_ = std::make_unique<file>(file::folder(path_));
  folder_lock_->try_lock();  // Where a file system has no locks, sweep cannot take one either.
  file_lock_ = std::make_unique<file>(file::create(concat(path_, attempt_lock)));
  file_lock_->try_lock();
  require_vacant();  // Of two saves that begin at once, at least one sees the other.
}

void staging_folder::publish() {
  if (inside_) return move_contents_up();
  file_lock_.reset();  // NFS would keep an open file under another name.
  if (::unlink(concat(path_, attempt_lock).c_str()) != 0) fail_on_file("remove", concat(path_, attempt_lock));
  file::folder(path_).sync();
  if (std::rename(path_.c_str(), target_.c_str()) != 0) fail_on_file("publish the checkpoint as", target_.native());
  folder_lock_.reset();
  file::folder(target_.parent_path()).sync();
}

void staging_folder::publish_file(std::string_view name) {
  reread_folder(target_.parent_path());
  require_absent(target_);
  if (std::rename(concat(path_, "/", name).c_str(), target_.c_str()) != 0) {
    fail_on_file("publish the checkpoint as", target_.native());
  }
  file::folder(target_.parent_path()).sync();
  discard();
}

void staging_folder::require_absent(const std::filesystem::path& path) const {
  require(!path_exists(path), call_, ": ", path.native(), " has appeared during the save, and a save never overwrites");
}

void staging_folder::move_contents_up() {
  reread_folder(target_);
  const std::string last = listing_file(path_);
  std::vector<std::string> entries = list_folder(path_);
  std::erase_if(entries, [&](const std::string& entry) { return entry == last || entry.starts_with('.'); });
  std::string list;
  for (const std::string& entry : entries) {
    require_absent(target_ / entry);
    list += concat(entry, "\n");
  }
  // The list lets remove_attempt undo the moves, also after a crash.
  sync_queue unsynced(4);
  unsynced.add_text(path_ + "/.moving", list);
  unsynced.add(file::folder(path_));
  unsynced.add(file::folder(target_));
  unsynced.drain();
  const auto move_up = [&](const std::string& entry) {
    if (std::rename(concat(path_, "/", entry).c_str(), (target_ / entry).c_str()) != 0) {
      fail_on_file("publish the checkpoint in", target_.native());
    }
  };
  for (const std::string& entry : entries) move_up(entry);
  file::folder(target_).sync();
  move_up(last);
  file::folder(target_).sync();
  discard();
}

bool staging_folder::discard() {
  const std::string trash = path_ + ".trash";
  const bool first = std::rename(path_.c_str(), trash.c_str()) == 0;
  file_lock_.reset();
  if (!first) reread_folder(std::filesystem::path(trash).parent_path());
  remove_attempt(trash);
  folder_lock_.reset();
  return first;
}

void staging_folder::retire() {
  if (std::rename(target_.c_str(), path_.c_str()) != 0 && errno != ENOENT) {
    if (errno == EBUSY) return;
    fail_on_file("remove the old checkpoint", target_.native());
  }
  file::folder(target_.parent_path()).sync();
  discard();
}

void staging_folder::report_done(int device, const std::vector<std::uint32_t>& checksums) const {
  const std::string draft = marker(device) + ".draft";
  {
    file report = file::create(draft);
    report.append(std::as_bytes(std::span(checksums)));
    report.sync();
  }
  if (std::rename(draft.c_str(), marker(device).c_str()) != 0) fail_on_file("create", marker(device));
}

void staging_folder::await_others(std::vector<std::vector<std::uint32_t>>& checksums,
                                  std::chrono::milliseconds allowed) const {
  int device = 1;
  const auto all_done = [&] {
    reread_folder(path_);
    for (; device < std::ssize(checksums); ++device) {
      if (const std::optional<file> report = file::open(marker(device))) {
        checksums[device].resize(report->size() / sizeof(std::uint32_t));
        report->read(0, std::as_writable_bytes(std::span(checksums[device])));
      } else {
        return false;
      }
      if (::unlink(marker(device).c_str()) != 0) fail_on_file("remove", marker(device));
    }
    return true;
  };
  const deadline limit(allowed);
  const auto watch = [&] {
    reread_folder(std::filesystem::path(path_).parent_path());
    require(is_folder(path_), "save_checkpoint: another process gave up the save");
    limit.check("waiting for device ", device, " to write, in save_checkpoint");
  };
  poll_until(all_done, watch, {.awake{}, .longest_sleep = std::chrono::milliseconds(50)});
}

std::string staging_folder::marker(int device) const { return concat(path_, "/.done-", device); }

bool attempt_is_alive(const std::string& path) {
  if (!file::folder(path).try_lock()) return true;
  reread_folder(path);
  const std::optional<file> lock = file::open(concat(path, attempt_lock));
  return lock && lock->locked_by_another();
}

void remove_attempt(const std::filesystem::path& trash) {
  std::error_code left_for_sweep;
  const std::filesystem::path target = trash.parent_path();
  if (attempted_name(trash.filename().native()) == "" && !listing_file(trash).empty() && listing_file(target).empty()) {
    std::string list;
    try {
      list = read_metadata_file(trash / ".moving").value_or("");
    } catch (const error&) {
      return;
    }
    for (std::size_t start = 0, end = 0; (end = list.find('\n', start)) != std::string::npos; start = end + 1) {
      const std::string entry = list.substr(start, end - start);
      if (entry.empty() || entry[0] == '.' || entry.find_first_of("/\0", 0, 2) != std::string::npos) continue;
      if (!path_exists(trash / entry)) std::filesystem::remove_all(target / entry, left_for_sweep);
      if (left_for_sweep) return;
    }
    std::filesystem::remove(trash / ".moving", left_for_sweep);
  }
  std::filesystem::remove_all(trash, left_for_sweep);
}

void sweep_partial_saves(const std::filesystem::path& parent, function_ref<bool(std::string_view)> wanted) {
  for (const std::string& entry : list_folder(parent)) {
    const std::optional<std::string_view> name = attempted_name(entry);
    if (!name || !wanted(*name)) continue;
    const bool trash = entry.ends_with(".trash");
    const std::string path = parent / entry;
    const std::string doomed = trash ? path : path + ".trash";
    try {
      if (!is_folder(path) || attempt_is_alive(path)) continue;
    } catch (const error&) {
      continue;  // It is gone already, or another user's.
    }
    if (trash || std::rename(path.c_str(), doomed.c_str()) == 0) remove_attempt(doomed);
  }
}

}  // namespace meshax::detail

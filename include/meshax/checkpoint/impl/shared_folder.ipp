#pragma once

#include <algorithm>
#include <vector>

#include <meshax/checkpoint/first_failure.hpp>
#include <meshax/checkpoint/shared_folder.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

/// Folders that exist only while this does, unless something else is put into them.
class passing_folders {
 public:
  passing_folders() = default;
  passing_folders(const passing_folders&) = delete;
  passing_folders& operator=(const passing_folders&) = delete;
  ~passing_folders() {
    for (; !made_.empty(); made_.pop_back()) ::rmdir(made_.back().c_str());
  }

  /// Says whether the folder is there afterwards.
  bool make(const std::filesystem::path& path) {
    if (path_exists(path)) return true;
    if (!path.has_relative_path() || !make(path.parent_path())) return false;
    if (::mkdir(path.c_str(), 0777) != 0) return errno == EEXIST;
    made_.push_back(path);
    return true;
  }

 private:
  std::vector<std::filesystem::path> made_;
};

void require_shared_folder(cluster& devices, const operation& op, const std::filesystem::path& folder) {
  const auto probe = [&](std::uint64_t token) { return folder / concat(".meshax-probe-", token); };
  std::vector<int> seen;
  {
    passing_folders made;
    std::uint64_t token = 0;
    if (devices.first_local() == 0) {
      reread_path(folder);
      token = fresh_token() | 1;
      if (!made.make(probe(token))) token = 0;
    }
    token = gather_from_processes(devices, op, token)[0];
    if (token == 0) return;
    reread_path(folder);
    seen = gather_from_processes(devices, op, is_folder(probe(token)) ? 1 : 0);
  }
  gather_from_processes(devices, op, 0);  // No process lists the folder, or ends the job, before the probe is gone.
  const auto blind = std::ranges::find(seen, 0);
  require(blind == seen.end(), op.name, ": the process of device ", blind - seen.begin(),
          " cannot see what that of device 0 creates in ", folder.native(), not_shared_advice);
}

}  // namespace meshax::detail

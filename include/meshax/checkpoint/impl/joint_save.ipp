#pragma once

#include <meshax/checkpoint/joint_save.hpp>
#include <meshax/checkpoint/shared_folder.hpp>

namespace meshax::detail {

void joint_save::choose_folder(const std::filesystem::path& path, std::uint64_t plan, bool may_fill) {
  // The token's last bit says whether the leader has found a folder at the path.
  std::error_code absent;
  if (leads()) reread_path(path);
  const bool found = leads() && may_fill && std::filesystem::is_directory(path, absent);
  struct proposal {
    std::uint64_t token;
    std::uint64_t plan;
  };
  const std::vector<proposal> all =
      failure_.agree(*devices_, {call_}, proposal{fresh_token() << 1 | (found ? 1 : 0), plan});
  for (std::size_t device = 1; device < all.size(); ++device) {
    require(all[device].plan == all[0].plan, call_, ": the processes of devices 0 and ", device,
            " disagree on the options or the arrays");
  }
  staging_ = staging_folder(path, all[0].token, (all[0].token & 1) != 0, call_);
}

void joint_save::share_folder(function_ref<void()> create) {
  if (leads()) failure_.attempt(create);
  agree();
  failure_.attempt([&] {
    if (leads()) return;
    reread_path(staging_.path());
    require(is_folder(staging_.path()), call_, ": device ", devices_->first_local(), " cannot see ", staging_.path(),
            not_shared_advice);
  });
  agree();
}

void joint_save::agree() {
  try {
    failure_.agree(*devices_, {call_});
  } catch (...) {
    if (leads()) staging_.discard();
    // No process returns before the folder is gone, unless the link itself has failed.
    if (!devices_->all_local()) first_failure().attempt([&] { gather_from_processes(*devices_, {call_}, 0); });
    throw;
  }
}

}  // namespace meshax::detail

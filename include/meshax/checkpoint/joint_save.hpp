#pragma once

// What processes do together in a save of any format. The process of device 0 leads: it makes the folder and
// publishes it.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include <meshax/checkpoint/first_failure.hpp>
#include <meshax/checkpoint/staging.hpp>

namespace meshax::detail {

/// Every call but `leads` is collective, and throws in every process if one has failed so far.
class joint_save {
 protected:
  joint_save(std::shared_ptr<cluster> devices, std::string_view call, const std::filesystem::path& path)
      : devices_(std::move(devices)), call_(call), staging_(path, 0) {}

  bool leads() const { return devices_->first_local() == 0; }

  /// Also checks that all have the same `plan`. With `may_fill`, an empty folder at the path takes the save.
  MESHAX_INLINE void choose_folder(const std::filesystem::path& path, std::uint64_t plan, bool may_fill);

  /// The leader calls `create`, and the others check that they see the folder.
  MESHAX_INLINE void share_folder(function_ref<void()> create);

  /// After a failure, the folder is gone.
  MESHAX_INLINE void agree();

  std::shared_ptr<cluster> devices_;
  std::string_view call_;
  staging_folder staging_;
  first_failure failure_;
};

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/joint_save.ipp>
#endif

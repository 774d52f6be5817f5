#pragma once

#include <filesystem>
#include <string_view>

#include <meshax/runtime/cluster.hpp>

namespace meshax::detail {

inline constexpr std::string_view not_shared_advice =
    ", so the folder is not shared; all processes need the same path on a file system that they share";

/// Throws in every process unless each sees what the first creates in `folder`, which need not exist and is left as it
/// was. It cannot tell, and passes, if the first may not write there. Collective.
MESHAX_INLINE void require_shared_folder(cluster& devices, const operation& op, const std::filesystem::path& folder);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/checkpoint/impl/shared_folder.ipp>
#endif

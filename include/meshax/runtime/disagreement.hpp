#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <meshax/core/error.hpp>

namespace meshax::detail {

/// Why a restore may meet another call. Only a call's text reaches the other end, which must give this hint too.
inline constexpr std::string_view restore_call = "restore";
inline constexpr std::string_view unshared_folder_hint =
    "the processes may have found different checkpoints, as latest() does in a folder that they do not share; give "
    "them the same path on a shared file system, and call latest(mesh)";

/// One end's account of a transfer.
struct account {
  int device = 0;
  std::string operation;
  std::size_t bytes = 0;
  std::string_view advice{};  // the operation's; only the end that reports needs to know it
};

MESHAX_INLINE std::string disagreement_text(account a, account b);
[[noreturn]] MESHAX_INLINE void fail_disagreement(account a, account b);

/// For `devices` that wait for each other. `other` is one whose call `differs`, if there is any.
MESHAX_INLINE std::string circle_text(const account& self, const account& other, bool differs, int devices);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/disagreement.ipp>
#endif

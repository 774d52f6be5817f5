#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include <meshax/core/error.hpp>

namespace meshax::detail {

/// One end's account of a transfer.
struct account {
  int device = 0;
  std::string operation;
  std::size_t bytes = 0;
};

MESHAX_INLINE std::string disagreement_text(account a, account b);
[[noreturn]] MESHAX_INLINE void fail_disagreement(account a, account b);

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/runtime/impl/disagreement.ipp>
#endif

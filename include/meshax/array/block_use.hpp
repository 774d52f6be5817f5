#pragma once

// What a call says before it reads or writes a caller's block.

#include <string_view>

#include <meshax/array/block.hpp>

namespace meshax::detail {

/// While it lasts, no other call may write `input`, or use `result`.
class pending_use {
 public:
  MESHAX_INLINE pending_use(block_state input, block_state result);
  pending_use(const pending_use&) = delete;
  pending_use& operator=(const pending_use&) = delete;
  MESHAX_INLINE ~pending_use();

  MESHAX_INLINE void require_apart(std::string_view call, const block_state& values, bool written) const;

 private:
  block_state input_;
  block_state result_;
};

inline void begin_read(std::string_view call, const block_state& values) {
  for (const pending_use* use : values.backend->pending_uses) use->require_apart(call, values, false);
}

inline void begin_write(std::string_view call, const block_state& values) {
  for (const pending_use* use : values.backend->pending_uses) use->require_apart(call, values, true);
  break_seal(values);
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/block_use.ipp>
#endif

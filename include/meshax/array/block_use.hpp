#pragma once

// What a call says before it reads or writes a caller's block.

#include <string_view>

#include <meshax/array/block.hpp>

namespace meshax::detail {

/// While it lasts, no other call may write `input`, or use `result`.
class pending_use {
 public:
  MESHAX_INLINE pending_use(strided_state input, strided_state result);
  pending_use(const pending_use&) = delete;
  pending_use& operator=(const pending_use&) = delete;
  MESHAX_INLINE ~pending_use();

  MESHAX_INLINE void require_apart(std::string_view call, const strided_state& values, bool written) const;

 private:
  strided_state input_;
  strided_state result_;
};

template <class State = block_state>
void begin_read(std::string_view call, const State& values) {
  for (const pending_use* use : values.backend->pending_uses) use->require_apart(call, values, false);
}

template <class State = block_state>
void begin_write(std::string_view call, const State& values) {
  for (const pending_use* use : values.backend->pending_uses) use->require_apart(call, values, true);
  break_seal(values);
}

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/array/impl/block_use.ipp>
#endif

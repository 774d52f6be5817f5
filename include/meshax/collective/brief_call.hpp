#pragma once

// The short way for a collective that blocks a CPU device and takes a single exchange. It allocates nothing but a
// result that the caller has not supplied. Its messages are those of a collective_call, so a peer may take either way.

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>

#include <meshax/collective/collective_call.hpp>

namespace meshax::detail {

/// Borrows all that it is given.
class brief_call {
 public:
  /// The most bytes of all members together that are exchanged as host records.
  static constexpr std::size_t most_bytes = 4096;

  brief_call(const device_state& self, const axis_list& over, std::string_view name, std::string_view type,
             const block_state& from, const block_state* target)
      : device(self.context),
        group(self.group(over)),
        op{name, type, from.shape},
        input(from),
        bytes(from.bytes()),
        between_threads(self.mesh.devices->all_local()),
        target_(target),
        equal_along_(mask_of(over)) {}

  /// Whether a result of that size would.
  bool writes_its_input(std::size_t result_bytes) const {
    const std::less<> before;
    return target_ != nullptr && before(input.data, target_->data + result_bytes) &&
           before(target_->data, input.data + bytes);
  }

  /// Checks the blocks as collective_call does, and adds `arguments` to those of `op`. Returns the place for the
  /// result.
  std::byte* begin(const dims& shape, std::size_t element_bytes, std::uint64_t arguments) {
    op.arguments += group.fingerprint() + arguments;
    if (this_body().watch != nullptr) input_seal_ = seal_on(input);
    bool plain = target_ != nullptr && input.backend == device.backend() && target_->backend == input.backend &&
                 input.backend->pending_uses.empty();
    for (int d = 0; plain && d < shape.rank; ++d) plain = target_->shape[d] == shape[d];
    return plain ? target_->data : check_and_allocate(shape, element_bytes);
  }

  /// Says that the members' results may differ, so that a claim of their replication is checked.
  void leave_unsealed() { equal_along_ = 0; }

  /// Does most of `finish` ahead, while the bytes travel.
  MESHAX_INLINE void prepare_result();

  block_state finish() {
    if (!prepared_) prepare_result();
    return std::move(*result_);  // NOLINT(bugprone-unchecked-optional-access)
  }

  device_context& device;
  const device_group& group;
  operation op;
  const block_state& input;
  std::size_t bytes;  // of the input
  bool between_threads;

 private:
  MESHAX_INLINE std::byte* check_and_allocate(const dims& shape, std::size_t element_bytes);

  const block_state* target_;
  axis_mask equal_along_;
  std::optional<block_state> result_;
  seal input_seal_;
  bool prepared_ = false;
};

/// A collective's `start`, and what to try first: `attempt(brief_call&)` does the whole call, or says that it has not.
template <class Start, class Attempt>
struct with_brief_call {
  void operator()(collective_call& call) const { start(call); }

  Start start;
  Attempt attempt;
};

template <class Start, class Attempt>
with_brief_call<Start, Attempt> or_briefly(const Start& start, const Attempt& attempt) {
  return {start, attempt};
}

template <class Start>
inline constexpr bool has_brief_call = false;
template <class Start, class Attempt>
inline constexpr bool has_brief_call<with_brief_call<Start, Attempt>> = true;

}  // namespace meshax::detail

#ifndef MESHAX_SEPARATE_COMPILATION
#include <meshax/collective/impl/brief_call.ipp>
#endif

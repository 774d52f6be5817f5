#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <meshax/collective/brief_call.hpp>
#include <meshax/collective/collective_call.hpp>

namespace meshax {

/// A collective that has been started with `async`. Until wait, the body may compute, but must not write the input or
/// touch the result. Every device waits, within the body and in the same order; dropping a `pending` fails the call.
template <device_block Block>
class [[nodiscard]] pending {
 public:
  /// Returns the result, once. On a GPU it orders the compute stream after the transfers, and does not block.
  Block wait() {
    detail::require(call_ != nullptr, "wait: this collective has already been waited for");
    const std::unique_ptr<detail::collective_call> call = std::move(call_);
    call->device.count_pending(-1);
    return detail::access::make<Block>(call->finish());
  }

 private:
  friend detail::access;
  explicit pending(std::unique_ptr<detail::collective_call> call) : call_(std::move(call)) {
    call_->leave_pending();
    call_->device.count_pending(1);
  }

  std::unique_ptr<detail::collective_call> call_;
};

namespace detail {

/// What a collective does to the set of axes along which a block varies.
enum class outcome { replicated, varying };

template <outcome Outcome, class Before, class Over, class... Options>
using varying_after = std::conditional_t<Outcome == outcome::replicated && !has_option<index_groups, Options...>,
                                         without_axes<Before, Over>, axis_set<Before, Over>>;

template <class Result, class Option>
const block_state* target_in(const Option& option, const block_state* earlier) {
  if constexpr (is_into<Option>) {
    if constexpr (check_target<Result, std::remove_reference_t<decltype(option.target)>>())
      return &access::state(option.target);
  }
  return earlier;
}

/// The typed front of every collective: checks the axes and options, has `start(call)` post the first transfers, and
/// returns the result or a `pending`.
template <class Over, outcome Outcome, class T, std::size_t Rank, class Mesh, class Block, class Start,
          class... Options>
auto run_collective(std::string_view name, const device<Mesh>& self, const Block& values, const Start& start,
                    const Options&... options) {
  static_assert(axis_count<Over> > 0, "meshax: name the collective's axes, as in psum<x>(device, block)");
  static_assert((0 + ... + (is_into<Options> ? 1 : 0)) <= 1, "meshax: a collective takes at most one into()");
  constexpr axis_list over = lower_axes<Over, typename Mesh::axes_type>();
  using result = block<T, Rank, varying_after<Outcome, typename Block::varying_type, Over, Options...>,
                       typename Block::platform_type>;

  const device_state& state = access::state(self);
  const block_state& input = access::state(values);
  const block_state* target = nullptr;
  ((target = target_in<result>(options, target)), ...);
  if constexpr (has_brief_call<Start> && Mesh::platform_type::on_host && !has_option<async_option, Options...> &&
                !has_option<index_groups, Options...>) {
    brief_call call(state, over, name, type_name<typename Block::value_type>(), input, target);
    if (call.device.tracing() == nullptr && start.attempt(call)) return access::make<result>(call.finish());
  }
  device_group group = state.group(over);
  if (const auto* split = find_option<index_groups>(options...)) group = select_group(group, *split, name);

  const operation op{name, type_name<typename Block::value_type>(), input.shape};
  constexpr bool replicates = Outcome == outcome::replicated && !has_option<index_groups, Options...>;
  if constexpr (has_option<async_option, Options...>) {
    auto call = std::make_unique<collective_call>(state.context, std::move(group), op, input, target);
    if constexpr (replicates) call->replicate_along(over);
    start(*call);
    return access::make<pending<result>>(std::move(call));
  } else {
    collective_call call(state.context, std::move(group), op, input, target);
    if constexpr (replicates) call.replicate_along(over);
    start(call);
    return access::make<result>(call.finish());
  }
}

}  // namespace detail
}  // namespace meshax

#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <meshax/collective/brief_call.hpp>
#include <meshax/collective/collective_call.hpp>
#include <meshax/collective/slice_stage.hpp>

namespace meshax {

/// A collective that has been started with `async`. Until wait, the body may compute, but must not write the input or
/// touch the result. Every device waits, within the body and in the same order; dropping a `pending` fails the call.
template <any_block Block>
class [[nodiscard]] pending {
 public:
  /// Returns the result, once. On a GPU it orders the compute stream after the transfers, and does not block.
  Block wait() {
    detail::require(call_ != nullptr, "wait: this collective has already been waited for");
    const std::unique_ptr<detail::collective_call> call = std::move(call_);
    call->device.count_pending(-1);
    const std::unique_ptr<detail::slice_stage> stage = std::move(stage_);
    if constexpr (device_block<Block>) {
      return detail::access::make<Block>(call->finish());
    } else {
      call->finish();
      return detail::access::make<Block>(stage->finish());
    }
  }

 private:
  friend detail::access;
  template <any_block>
  friend class pending;

  explicit pending(std::unique_ptr<detail::collective_call> call) : call_(std::move(call)) {
    call_->leave_pending();
    call_->device.count_pending(1);
  }

  template <class Dense>
  pending(pending<Dense> started, std::unique_ptr<detail::slice_stage> stage)
      : call_(std::move(started.call_)), stage_(std::move(stage)) {
    stage_->leave_pending();
  }

  std::unique_ptr<detail::collective_call> call_;
  std::unique_ptr<detail::slice_stage> stage_;  // null unless the call was given a slice
};

namespace detail {

/// What a collective does to the set of axes along which a block varies.
enum class outcome { replicated, varying };

template <outcome Outcome, class Before, class Over, class... Options>
using varying_after = std::conditional_t<Outcome == outcome::replicated && !has_option<index_groups, Options...>,
                                         without_axes<Before, Over>, axis_set<Before, Over>>;

template <class Option>
inline constexpr bool is_into_slice = false;
template <class Target>
inline constexpr bool is_into_slice<into_argument<Target>> = is_strided_block<std::remove_const_t<Target>>;

/// Finds a block's state or a slice's, as `State` says.
template <class Result, class Option, class State>
const State* target_in(const Option& option, const State* earlier) {
  if constexpr (is_into<Option> && is_into_slice<Option> == std::is_same_v<State, strided_state>) {
    if constexpr (check_target<Result, std::remove_reference_t<decltype(option.target)>>())
      return &access::state(option.target);
  }
  return earlier;
}

template <class Option>
void add_to_operation([[maybe_unused]] operation& op, [[maybe_unused]] const Option& option) {
  if constexpr (std::is_same_v<Option, tree_option>) {
    op.type = option.type;
    op.arguments = option.structure;
    op.advice = "their trees must have the same keys, lengths and shapes";
  }
}

/// Runs a collective whose input holds `In`, and whose target, if any, is dense too.
template <class Over, outcome Outcome, class Result, class In, class Mesh, class Start, class... Options>
auto run_on_dense(std::string_view name, const device<Mesh>& self, const block_state& input, const block_state* target,
                  const Start& start, [[maybe_unused]] const Options&... options) {
  constexpr axis_list over = lower_axes<Over, typename Mesh::axes_type>();
  const device_state& state = access::state(self);
  if constexpr (has_brief_call<Start> && Mesh::platform_type::on_host && !has_option<async_option, Options...> &&
                !has_option<index_groups, Options...>) {
    brief_call call(state, over, name, type_name<In>(), input, target);
    (add_to_operation(call.op, options), ...);
    if (call.device.tracing() == nullptr && start.attempt(call)) return access::make<Result>(call.finish());
  }
  device_group group = state.group(over);
  if (const auto* split = find_option<index_groups>(options...)) group = select_group(group, *split, name);

  operation op{name, type_name<In>(), input.shape};
  (add_to_operation(op, options), ...);
  constexpr bool replicates = Outcome == outcome::replicated && !has_option<index_groups, Options...>;
  if constexpr (has_option<async_option, Options...>) {
    auto call = std::make_unique<collective_call>(state.context, std::move(group), op, input, target);
    if constexpr (replicates) call->replicate_along(over);
    call->make_asynchronous();
    start(*call);
    return access::make<pending<Result>>(std::move(call));
  } else {
    collective_call call(state.context, std::move(group), op, input, target);
    if constexpr (replicates) call.replicate_along(over);
    start(call);
    return access::make<Result>(call.finish());
  }
}

/// The typed front of every collective: checks the axes and options, has `start(call)` post the first transfers, and
/// returns the result or a `pending`.
template <class Over, outcome Outcome, class T, std::size_t Rank, class Mesh, class Block, class Start,
          class... Options>
auto run_collective(std::string_view name, const device<Mesh>& self, const Block& values, const Start& start,
                    const Options&... options) {
  static_assert(axis_count<Over> > 0, "meshax: name the collective's axes, as in psum<x>(device, block)");
  static_assert((0 + ... + (is_into<Options> ? 1 : 0)) <= 1, "meshax: a collective takes at most one into()");
  using in = typename Block::value_type;
  using varying = varying_after<Outcome, typename Block::varying_type, Over, Options...>;
  using result = block<T, Rank, varying, typename Block::platform_type>;
  constexpr bool into_slice = (is_into_slice<Options> || ...);

  const block_state* target = nullptr;
  ((target = target_in<result>(options, target)), ...);
  if constexpr (device_block<Block> && !into_slice) {
    return run_on_dense<Over, Outcome, result, in>(name, self, access::state(values), target, start, options...);
  } else {
    using delivered =
        std::conditional_t<into_slice, strided_block<T, Rank, varying, typename Block::platform_type>, result>;
    const strided_state* slice = nullptr;
    ((slice = target_in<result>(options, slice)), ...);
    auto stage = std::make_unique<slice_stage>(access::state(self).context, name, access::state(values), slice);
    auto dense = run_on_dense<Over, Outcome, result, in>(name, self, stage->input(),
                                                         into_slice ? &stage->target() : target, start, options...);
    if constexpr (has_option<async_option, Options...>) {
      return access::make<pending<delivered>>(std::move(dense), std::move(stage));
    } else if constexpr (into_slice) {
      return access::make<delivered>(stage->finish());
    } else {
      return dense;
    }
  }
}

}  // namespace detail
}  // namespace meshax

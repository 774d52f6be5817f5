#pragma once

#include <array>

#include <meshax/runtime/exchange.hpp>

namespace meshax::detail {

ticket exchange::post(const device_group& group, std::span<const transfer> transfers) {
  post_uncounted(group, transfers);
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  for (const transfer& t : transfers) (t.sends ? sent : received) += t.bytes;
  device_->count_exchange(sent, received);
  return last_;
}

ticket exchange::post_uncounted(const device_group& group, std::span<const transfer> transfers) {
  device_->rounds().catch_up();
  if (group.size() == 1) return last_;
  open_ = true;
  if (!std::exchange(begun_, true)) device_->link().begin_call();
  const auto start = [&] { return last_ = device_->link().post(op_, group, transfers); };
  device_->tracing() == nullptr || transfers.empty() ? void(start())
                                                     : device_->tracing()->record_post(op_, group, transfers, start);
  return last_;
}

bool exchange::post_native(const device_group& group, const native_collective& call) {
  if (group.size() == 1) return false;
  device_->rounds().catch_up();
  const bool was_open = std::exchange(open_, true);
  std::optional<ticket> posted;
  const auto start = [&] { return (posted = device_->link().post_native(op_, group, call)).value_or(0); };
  device_->tracing() == nullptr ? void(start()) : device_->tracing()->record_post(op_, group, {}, start);
  open_ = was_open || posted.has_value();
  last_ = posted.value_or(last_);
  return posted.has_value();
}

void exchange::join(ticket posted) {
  if (posted == 0) return;
  const auto held = device_->rounds().hold();
  const traced span(device_->tracing(), "wait");
  device_->link().join(posted);
  if (trace_hook* hook = device_->tracing()) hook->note_joined(posted);
}

void swap_traced(device_context& device, const operation& op, const device_group& group, const transfer& out,
                 const transfer& in, function_ref<void()> meanwhile) {
  exchange link(device, op);
  link.post(group, std::array{out, in});
  meanwhile();
  link.finish();
}

}  // namespace meshax::detail

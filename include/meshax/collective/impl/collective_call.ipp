#pragma once

#include <algorithm>

#include <meshax/collective/collective_call.hpp>

namespace meshax::detail {

device_group select_group(const device_group& all, const index_groups& split, std::string_view call) {
  std::vector<bool> seen(all.members.size());
  std::vector<int> members;
  int me = 0;
  for (const std::vector<int>& group : split.groups) {
    for (const int index : group) {
      require(index >= 0 && index < all.size(), call, ": index_groups names index ", index, " of ", all.size(),
              " devices");
      require(!seen[index], call, ": index_groups names index ", index, " twice");
      seen[index] = true;
    }
    if (group.size() != split.groups[0].size()) this_body().learnt = ~note_bits{0};  // from the results' extents
    const auto found = std::ranges::find(group, all.me);
    if (found == group.end()) continue;
    me = static_cast<int>(found - group.begin());
    for (const int index : group) members.push_back(all.members[index]);
  }
  const auto missing = std::find(seen.begin(), seen.end(), false);
  require(missing == seen.end(), call, ": index_groups leaves out index ", missing - seen.begin());
  return {std::move(members), me};
}

bool is_outermost(const dims& shape, int d) {
  return std::all_of(shape.at, shape.at + d, [](index_t extent) { return extent == 1; });
}

collective_call::collective_call(device_context& on, device_group members, const operation& what, block_state from,
                                 const block_state* target)
    : device(on), group(std::move(members)), op(what), input(std::move(from)) {
  require_on(device, input, op.name);
  begin_read(op.name, input);
  input_seal_ = seal_on(input);
  if (target == nullptr) return;
  require_on(device, *target, op.name);
  target_ = *target;
  begin_write(op.name, *target);
  if (overlap(input, *target)) input = clone(input);
}

int collective_call::checked_dimension(int d, int rank) const {
  require(d >= -rank && d < rank, op.name, ": dimension ", d, " is out of range for a block of shape ", input.shape);
  return d < 0 ? d + rank : d;
}

void collective_call::require_one_each(int d, bool is_tiled) const {
  require(is_tiled || input.shape[d] == group.size(), op.name, ": dimension ", d, " of a block of shape ", input.shape,
          " must have one index for each of ", group.size(), " devices; pass tiled to cut it into blocks");
  if (input.shape[d] % group.size() != 0) this_body().learnt = ~note_bits{0};  // from the result's extents
}

std::vector<index_t> collective_call::gather_lengths(int d) {
  op.shape.reset();
  op.arguments = fingerprint(op.arguments, d);
  const std::vector<dims> shapes = device.gather_on_host(op_in_group(), group, std::span<const dims>(&input.shape, 1));
  std::vector<index_t> lengths(shapes.size());
  for (int i = 0; i < group.size(); ++i) {
    require(shapes[i].with(d, 0) == input.shape.with(d, 0), op.name, ": device ", device.id(), " has a block of shape ",
            input.shape, " and device ", group.members[i], " one of shape ", shapes[i], "; only dimension ", d,
            " may differ");
    lengths[i] = shapes[i][d];
  }
  return lengths;
}

void collective_call::make_result(const dims& shape, std::size_t element_bytes) {
  if (target_) {
    require(target_->shape == shape, op.name, ": a result of shape ", shape, " does not fit the buffer of shape ",
            target_->shape);
  }
  output = target_ ? std::move(*target_) : allocate_block(input.backend, shape, element_bytes);
  result_ = output;
}

block_state collective_call::hold(block_state values) { return held_.emplace_back(std::move(values)); }

void collective_call::add(const transfer& t) { transfers_.push_back(t); }

void collective_call::receive_part(int member, const box& part) {
  std::byte* place = output.at(part).data;
  strided_copy unpack = plan_unpack(place, part);
  if (!unpack.contiguous()) {
    unpack.from = place = scratch(part.shape).data;
    unpacks_.push_back(unpack);
  }
  add(receive_from(group.members[member], place, byte_size(part.shape, output.element_bytes)));
}

void collective_call::keep_part(const box& from, const box& to) {
  if (from.shape == to.shape)
    return input.backend->copy(plan_copy(output.at(to), input.read_at(from), to.shape, input.element_bytes));
  const block_state dense = packed(input, from);
  input.backend->copy(plan_unpack(dense.data, to));
}

void collective_call::post() {
  exchange& rounds = link();
  has_posted_ = true;
  queued_ = std::exchange(may_queue_, false) && device.rounds().any_left();
  if (queued_) return;
  rounds.post(group, transfers_);
  transfers_.clear();
}

bool collective_call::post_native(const native_collective& native, std::uint64_t sent, std::uint64_t received) {
  if (may_queue_ || !link().post_native(group, native)) return false;
  device.count_exchange(sent, received);
  return true;
}

void collective_call::join() {
  if (link_) link_->finish();
  for (const strided_copy& unpack : unpacks_) input.backend->copy(unpack);
  unpacks_.clear();
}

void collective_call::then(std::function<void()> step) { steps_.push_back(std::move(step)); }

void collective_call::then_post(std::function<void()> step) {
  if (!has_posted_ && steps_.empty()) return step();
  then(std::move(step));
  posting_steps_ = steps_.size();
}

void collective_call::leave_pending() {
  use_.emplace(input, result_);
  may_queue_ = false;
  if (posting_steps_ == 0 && !queued_) return;
  // A GPU's stream does the waiting.
  if (!input.backend->on_host()) return void(run_steps(posting_steps_));
  const auto rest = [this](bool waits) { return run_steps(posting_steps_, waits); };
  place_ = device.rounds().defer(rest, device.link().takes_stand_in());
}

bool collective_call::run_steps(std::size_t until, bool waits) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    if (queued_) post();
    while (steps_done_ < until) {
      if (!waits && link_ && !link_->is_over()) return false;
      join();
      steps_[steps_done_++]();
    }
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  return true;
}

block_state collective_call::finish() {
  if (place_ != 0) device.rounds().catch_up(place_);
  place_ = 0;
  run_steps(steps_.size());
  join();
  if (body_watch* watch = this_body().watch; watch != nullptr && result_.bytes() >= body_watch::vote_bytes)
    watch->note_large_result(equal_along_);
  if (seals_ && (!target_ || !is_exposed(result_))) seal_result(result_, equal_along_, input_seal_, op);
  return std::move(result_);
}

exchange& collective_call::link() { return link_ ? *link_ : link_.emplace(device, op_in_group()); }

operation collective_call::op_in_group() const {
  operation named = op;
  named.arguments += group.fingerprint();
  return named;
}

}  // namespace meshax::detail

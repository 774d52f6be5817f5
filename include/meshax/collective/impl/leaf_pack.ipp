#pragma once

#include <bit>
#include <memory>
#include <utility>

#include <meshax/collective/leaf_pack.hpp>

namespace meshax::detail {

void leaf_pack::add(block_state input, const block_state* target) {
  if (target != nullptr) {
    require_on(*device_, *target, call_);
    require(target->shape == input.shape, call_, ": a result of shape ", input.shape,
            " does not fit the buffer of shape ", target->shape);
  }
  leaves_.push_back({std::move(input), target != nullptr ? *target : block_state{}, target != nullptr});
}

std::vector<leaf_pack::piece> leaf_pack::pieces(std::size_t element_bytes, std::size_t target_bytes, bool pads) {
  const std::shared_ptr<device_backend>& backend = device_->backend();
  // Past this, a copy takes longer than another exchange.
  const std::size_t most_packed = backend->on_host() ? 256 << 10 : 4 << 20;
  const auto size = static_cast<index_t>(element_bytes);
  const index_t most_aligned = pads ? greater(1, index_t{allocation_alignment} >> std::countr_zero(element_bytes)) : 1;

  std::vector<piece> all(1);
  std::vector<copy_segment> segments;
  index_t end = 0;
  for (leaf& one : leaves_) {
    const index_t count = one.input.shape.product();
    if (one.input.bytes() > most_packed) {
      piece& alone = all.emplace_back(piece{one.input, one.result});
      alone.input.shape = alone.target.shape = make_dims(count);
      continue;
    }
    one.start = end;
    if (count == 0) continue;
    // As aligned as an allocation, or as the leaf's own size allows.
    const index_t alignment = lesser(most_aligned, static_cast<index_t>(std::bit_floor(std::uint64_t(count))));
    one.start = ceil_div(end, alignment) * alignment;
    if (!segments.empty()) segments.back().padding = (one.start - end) * size;
    segments.push_back({nullptr, one.input.data, count * size, 0});
    end = one.start + count;
  }

  all[0].input = allocate_block(backend, make_dims(end), element_bytes);
  if (target_bytes != 0) all[0].target = allocate_block(backend, make_dims(end), target_bytes);
  std::byte* to = all[0].input.data;
  for (copy_segment& one : segments) one.to = std::exchange(to, to + one.bytes + one.padding);
  copy_(*backend, segments);
  return all;
}

void leaf_pack::leave_pending() {
  for (const leaf& one : leaves_) {
    if (one.start >= 0 && one.has_target) uses_.push_back(std::make_shared<pending_use>(one.input, one.result));
  }
}

void leaf_pack::finish() {
  uses_.clear();
  const block_state together = results_[0]();
  // Each part counts its own references, so that it can become an array without a copy.
  const auto share_of = [](const std::shared_ptr<const buffer>& whole) {
    return std::shared_ptr<const buffer>(std::make_shared<std::shared_ptr<const buffer>>(whole), whole.get());
  };
  std::vector<copy_segment> segments;
  std::size_t next_alone = 1;
  for (leaf& one : leaves_) {
    block_state part = one.start < 0 ? results_[next_alone++]() : together;
    part.shape = one.input.shape;
    if (one.start >= 0) part.data += one.start * static_cast<index_t>(part.element_bytes);
    if (one.start >= 0 && one.has_target) {
      const seal carried = seal_on(part);
      begin_write(call_, one.result);
      if (!is_exposed(one.result)) put_seal(one.result, carried);
      if (part.bytes() != 0) segments.push_back({one.result.data, part.data, static_cast<index_t>(part.bytes()), 0});
    } else {
      if (one.start >= 0) part.storage = share_of(part.storage);
      one.result = std::move(part);
    }
  }
  copy_(*device_->backend(), segments);
  results_.clear();
}

}  // namespace meshax::detail

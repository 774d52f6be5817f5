#pragma once

#include <meshax/array/host_copy.hpp>

namespace meshax::detail {

void copy_from_host(device_context& device, const block_state& to, const strided<const std::byte>& host) {
  strided_copy plan = plan_copy(to.at(whole(to.shape)), host, to.shape, to.element_bytes);
  if (device.backend()->on_host()) {
    copy_on_host(plan);
  } else if (plan.contiguous()) {
    device.upload(to.data, host.data, to.bytes());
  } else {
    const auto packed = std::make_unique_for_overwrite<std::byte[]>(to.bytes());
    plan.to = packed.get();
    copy_on_host(plan);
    device.upload(to.data, packed.get(), to.bytes());
  }
  device.count_host_copy(to.bytes(), 0);
}

block_state packed(const block_state& from, const box& part) {
  if (part.shape == from.shape) return from;
  block_state dense = from;
  dense.shape = part.shape;
  dense.data = from.at(part).data;
  strided_copy plan = plan_copy(dense.at(whole(part.shape)), from.read_at(part), part.shape, from.element_bytes);
  if (plan.contiguous()) return dense;
  dense = allocate_block(from.backend, part.shape, from.element_bytes);
  plan.to = dense.data;
  from.backend->copy(plan);
  return dense;
}

void copy_to_host(device_context& device, const strided<std::byte>& host, const block_state& from, const box& part) {
  const std::size_t bytes = byte_size(part.shape, from.element_bytes);
  device.count_host_copy(0, bytes);
  if (device.backend()->on_host())
    return copy_on_host(plan_copy(host, from.read_at(part), part.shape, from.element_bytes));
  const block_state dense = packed(from, part);
  strided_copy plan = plan_copy(host, dense.read_at(whole(part.shape)), part.shape, from.element_bytes);
  if (plan.contiguous()) return device.download(host.data, dense.data, bytes);
  const auto staged = std::make_unique_for_overwrite<std::byte[]>(bytes);
  device.download(staged.get(), dense.data, bytes);
  plan.from = staged.get();
  copy_on_host(plan);
}

}  // namespace meshax::detail

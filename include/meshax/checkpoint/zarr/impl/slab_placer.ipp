#pragma once

#include <algorithm>

#include <meshax/checkpoint/zarr/decompressor.hpp>
#include <meshax/checkpoint/zarr/slab_placer.hpp>

namespace meshax::detail {

index_t slab_placer::slab_elements() const {
  // Each piece costs a GPU a wait.
  const std::size_t bytes = sink_ ? std::size_t{4} << 20 : decode_step_bytes;
  return static_cast<index_t>(bytes / std::max(array_->type.bytes, array_->stored_type().bytes));
}

void slab_placer::place(const box& slab, function_ref<void(std::span<std::byte>)> get, const host_box& to) {
  const data_type& stored = array_->stored_type();
  const dimension_order& order = array_->codecs.order;
  const std::optional<element_conversion>& conversion = array_->conversion;
  const index_t count = slab.shape.product();
  const std::size_t bytes = count * stored.bytes;
  std::byte* const run = sink_ || order.transposes() ? nullptr : to.run_of(slab);
  std::byte* data = run != nullptr && !conversion ? run : stored_.reserve(bytes);
  get({data, bytes});
  const box part = intersect(slab, to.part);
  if (part.empty()) return;
  if (array_->codecs.big_endian) swap_byte_order(stored, data, count);
  if (stored.kind == data_type::family::boolean) {
    // NumPy takes any other byte than 0 for true, and C++ does not.
    std::transform(data, data + bytes, data, [](std::byte value) { return std::min(value, std::byte{1}); });
  }
  if (conversion) {
    std::byte* converted = run != nullptr ? run : converted_.reserve(count * to.element_bytes);
    convert_elements(*conversion, data, array_->type, converted, count);
    data = converted;
  }
  if (run != nullptr) return;
  if (sink_ && !order.transposes() && part == slab) return sink_({slab, data, to.element_bytes});
  const strided<const std::byte> all{data,
                                     order.to_array(dense_strides(order.to_stored(slab.shape), to.element_bytes))};
  deliver(part, corner(all, relative_to(part, slab)), to);
}

void slab_placer::fill(const box& chunk, const host_box& to) {
  element_bytes_value value = array_->fill;
  if (const std::optional<element_conversion>& conversion = array_->conversion) {
    convert_elements(*conversion, array_->fill.data(), array_->type, value.data(), 1);
  }
  for_each_slab(intersect(chunk, to.part), 1, slab_elements(),
                [&](const box& part) { deliver(part, {value.data(), dims{part.shape.rank}}, to); });
}

void slab_placer::deliver(const box& part, const strided<const std::byte>& from, const host_box& to) {
  const std::size_t bytes = to.element_bytes;
  const host_box piece = sink_ ? host_box{part, piece_.reserve(byte_size(part.shape, bytes)), bytes} : to;
  copy_on_host(plan_copy(piece.at(part), from, part.shape, bytes));
  if (sink_) sink_(piece);
}

}  // namespace meshax::detail

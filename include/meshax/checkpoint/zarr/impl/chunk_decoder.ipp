#pragma once

#include <algorithm>

#include <meshax/checkpoint/zarr/chunk_decoder.hpp>

namespace meshax::detail {

void chunk_decoder::decode(const stored_bytes& from, const box& chunk, slab_placer& placer, const host_box& to) {
  start(from, chunk);
  if (codecs_.seekable()) return pick(chunk, placer, to);
  advance(chunk, placer, to);
  finish();
}

void chunk_decoder::advance(const box& part, slab_placer& placer, const host_box& to) {
  const auto next = [&](std::span<std::byte> bytes) { get(bytes); };
  for_each_slab(codecs_.order.to_stored(part), 1, placer.slab_elements(),
                [&](const box& slab) { placer.place(codecs_.order.to_array(slab), next, to); });
}

void chunk_decoder::start(const stored_bytes& from, const box& chunk) {
  const std::size_t decoded_bytes = byte_size(chunk.shape, element_bytes_);
  left_ = from;
  checksum_ = 0;
  const std::size_t trailer = codecs_.crc32c ? sizeof(checksum_) : 0;
  if (codecs_.compressor != compression::none) {
    if (!decompressor_) decompressor_ = make_decompressor(codecs_.compressor, from.where);
    require(from.size > trailer, from.where, " is truncated: a chunk has only ", from.size, " bytes");
    decompressor_->start(from.where, from.size - trailer, decoded_bytes);
    input_ = {};
    ended_ = false;
  } else {
    require(from.size == decoded_bytes + trailer, from.where,
            from.size < decoded_bytes + trailer ? " is truncated" : " is damaged", ": a chunk has ", from.size,
            " bytes instead of ", decoded_bytes + trailer);
  }
  left_.size -= trailer;
}

void chunk_decoder::pick(const box& chunk, slab_placer& placer, const host_box& to) const {
  constexpr index_t page_bytes = 4096;  // Skipping less saves the disk nothing, and costs a system call.
  const box all = codecs_.order.to_stored(chunk);
  const dims strides = dense_strides(all.shape, element_bytes_);
  box wanted = codecs_.order.to_stored(intersect(chunk, to.part));
  index_t run = 1;
  for (int d = all.shape.rank - 1; d >= 0; --d) {
    if (d > 0 && (all.shape[d] - wanted.shape[d]) * strides[d] < page_bytes) {
      wanted.start[d] = all.start[d];
      wanted.shape[d] = all.shape[d];
    }
    run *= wanted.shape[d];
    if (wanted.shape[d] != all.shape[d]) break;
  }
  for_each_slab(wanted, 1, lesser(run, placer.slab_elements()), [&](const box& slab) {
    std::uint64_t offset = left_.offset;
    for (int d = 0; d < strides.rank; ++d) offset += (slab.start[d] - all.start[d]) * strides[d];
    placer.place(codecs_.order.to_array(slab), [&](std::span<std::byte> bytes) { left_.read(offset, bytes); }, to);
  });
}

void chunk_decoder::get_stored(std::span<std::byte> to) {
  left_.read(left_.offset, to);
  left_.offset += to.size();
  left_.size -= to.size();
  if (codecs_.crc32c) checksum_ = crc32c(to, checksum_);
}

std::size_t chunk_decoder::decompress(std::span<std::byte> to) {
  std::span<std::byte> room = to;
  while (!room.empty()) {
    if (input_.empty() && left_.size != 0) {
      const std::size_t bytes = std::min<std::uint64_t>(left_.size, decode_step_bytes);
      const std::span<std::byte> more(compressed_.reserve(bytes), bytes);
      get_stored(more);
      input_ = more;
    }
    const bool drained = input_.empty();
    if (drained && ended_) break;
    const std::size_t before = room.size();
    ended_ = decompressor_->step(left_.where, input_, room);
    if (drained && room.size() == before) break;
  }
  return to.size() - room.size();
}

void chunk_decoder::get(std::span<std::byte> to) {
  if (!decompressor_) return get_stored(to);
  require(decompress(to) == to.size(), left_.where, " is truncated: a chunk ends before its last element");
}

void chunk_decoder::finish() {
  if (decompressor_) {
    std::byte extra{};
    require(decompress({&extra, 1}) == 0, left_.where, " is damaged: a chunk goes on after its last element");
    require(ended_, left_.where, " is truncated: its compressed stream has no end");
  }
  if (!codecs_.crc32c) return;
  std::uint32_t expected = 0;
  left_.read(left_.offset, std::as_writable_bytes(std::span(&expected, 1)));
  require(checksum_ == expected, left_.where, " is damaged: its CRC-32C checksum does not match");
}

}  // namespace meshax::detail

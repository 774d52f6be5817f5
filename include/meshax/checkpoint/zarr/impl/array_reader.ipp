#pragma once

#include <meshax/checkpoint/zarr/array_reader.hpp>

namespace meshax::detail {

shard_index::shard_index(const stored_bytes& shard, const shard_layout& layout, const dims& file_shape)
    : shard_(shard), order_(layout.order), grid_(order_.to_stored(grid_of(file_shape, layout.inner_shape))) {
  const std::size_t entry_bytes = byte_size(grid_, 2 * sizeof(std::uint64_t));
  const std::size_t bytes = entry_bytes + (layout.index_crc32c ? sizeof(std::uint32_t) : 0);
  require(shard.size >= bytes, shard.where, " is truncated: it has ", shard.size, " bytes, and its index needs ",
          bytes);
  entries_.resize(bytes);
  shard.read(shard.offset + (layout.index_at_start ? 0 : shard.size - bytes), entries_);
  require(!layout.index_crc32c ||
              crc32c(std::span(entries_).first(entry_bytes)) == load_bytes<std::uint32_t>(&entries_[entry_bytes]),
          shard.where, " is damaged or truncated: the CRC-32C checksum of its index does not match");
  data_start_ = layout.index_at_start ? bytes : 0;
  data_stop_ = data_start_ + shard.size - bytes;
}

std::optional<stored_bytes> shard_index::find(const dims& position) const {
  const dims stored = order_.to_stored(position);
  index_t entry = 0;
  for (int d = 0; d < grid_.rank; ++d) entry = entry * grid_[d] + stored[d];
  stored_bytes chunk = shard_;
  chunk.offset = load_bytes<std::uint64_t>(&entries_[16 * entry]);
  chunk.size = load_bytes<std::uint64_t>(&entries_[16 * entry + 8]);
  if ((chunk.offset & chunk.size) == ~std::uint64_t{0}) return std::nullopt;
  require(chunk.offset >= data_start_ && chunk.offset <= data_stop_ && chunk.size <= data_stop_ - chunk.offset,
          shard_.where, " is damaged: its index puts ", chunk.size, " bytes at offset ", chunk.offset,
          ", outside its data");
  chunk.offset += shard_.offset;
  return chunk;
}

void check_place(const zarr_array& array, const dims& position, const chunk_decoder& decoded, std::string_view where) {
  require(!array.checksums || array.checksums->matches(position, decoded.checksum()), where,
          " belongs to another place or another checkpoint: its checksum is not the one that the array lists");
}

void array_reader::read(const host_box& to, const box& region) {
  for_each_tile(region, array_.chunk_shape, [&](const dims& position, const box& chunk) {
    const std::string key = key_in(array_.folder, array_.chunk_key(position));
    const std::optional<stored_value> stored = find(key);
    if (!stored) return fill(array_.store->where(key), chunk, to);
    const auto read_bytes = [&source = *stored](std::uint64_t offset, std::span<std::byte> bytes) {
      source.read(offset, bytes);
    };
    read_chunk({stored->where(), read_bytes, 0, stored->size()}, chunk, to);
    check_place(array_, position, decoder_, stored->where());
  });
}

void array_reader::read_chunk(const stored_bytes& from, const box& chunk, const host_box& to, std::size_t level) {
  if (level == array_.shards.size()) return decoder_.decode(from, chunk, placer_, to);
  const shard_layout& layout = array_.shards[level];
  const shard_index index(from, layout, chunk.shape);
  for_each_tile(relative_to(intersect(chunk, to.part), chunk), layout.inner_shape,
                [&](const dims& position, box inner) {
                  for (int d = 0; d < position.rank; ++d) inner.start[d] += chunk.start[d];
                  const std::optional<stored_bytes> stored = index.find(position);
                  if (!stored) return fill(from.where, inner, to);
                  read_chunk(*stored, inner, to, level + 1);
                });
}

std::optional<stored_value> array_reader::find(const std::string& key) {
  std::optional<stored_value> stored = array_.store->find(key);
  const std::string folder = key.substr(0, key.rfind('/') + 1);
  if (stored || folder == reread_) return stored;
  array_.store->reread(reread_.emplace(folder));
  return array_.store->find(key);
}

void array_reader::fill(std::string_view where, const box& chunk, const host_box& to) {
  require(!array_.complete, where, " is missing; every chunk of this array was written");
  placer_.fill(chunk, to);
}

}  // namespace meshax::detail

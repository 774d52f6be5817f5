#pragma once

#include <meshax/checkpoint/zarr/row_stream.hpp>

namespace meshax::detail {

row_stream::row_stream(const stored_array& array, interval rows)
    : array_(array),
      left_(rows),
      bands_(array),
      decoder_(array),
      placer_(array, {}),
      read_chunk_([this](std::uint64_t offset, std::span<std::byte> bytes) { chunk_->read(offset, bytes); }) {}

void row_stream::read(index_t count, std::byte* to) {
  const index_t stop = left_.start + count;
  const host_box wanted{box_of({left_.start, stop}), to, array_.type.bytes};
  while (left_.start < stop) {
    if (left_.start >= open_.stop) open(stop - left_.start);
    left_.start = lesser(stop, open_.stop);
    if (!chunk_) {
      wanted.copy_from({box_of(open_), band_.reserve(0), array_.type.bytes});
      continue;
    }
    decode(left_.start, wanted);
    if (left_.start == lesser(open_.stop, left_.stop)) finish();
  }
}

void row_stream::finish() {
  if (!chunk_) return;
  decode(open_.stop, {box_of({}), nullptr, array_.type.bytes});
  decoder_.finish();
  check_place(array_, dims{array_.shape.rank, {open_.stop / array_.chunk_shape[0] - 1}}, decoder_, chunk_->where());
  chunk_.reset();
}

box row_stream::box_of(interval rows) const {
  return {dims{array_.shape.rank, {rows.start}}, array_.shape.with(0, rows.size())};
}

void row_stream::open(index_t wanted) {
  const index_t chunk_rows = array_.chunk_shape[0];
  const index_t number = left_.start / chunk_rows;
  const bool in_rows = array_.shards.empty() && !array_.codecs.order.transposes() &&
                       array_.chunk_shape == array_.shape.with(0, chunk_rows);
  if (in_rows && !array_.codecs.seekable())
    chunk_ = array_.store->find(key_in(array_.folder, array_.chunk_key(dims{array_.shape.rank, {number}})));
  if (chunk_) {
    open_ = {number * chunk_rows, (number + 1) * chunk_rows};
    return decoder_.start({chunk_->where(), read_chunk_, 0, chunk_->size()}, box_of(open_));
  }
  const index_t unit = array_.codecs.seekable() || in_rows ? 1
                       : array_.shards.empty()             ? chunk_rows
                                                           : array_.shards.back().inner_shape[0];
  open_ = {left_.start, lesser(lesser(left_.stop, (number + 1) * chunk_rows), round_up(left_.start + wanted, unit))};
  const box band = box_of(open_);
  bands_.read({band, band_.reserve(byte_size(band.shape, array_.type.bytes)), array_.type.bytes});
}

void row_stream::decode(index_t stop, const host_box& to) {
  // Rows before the first that is wanted go by themselves, so that the others can be decoded in place.
  for (const index_t edge : {lesser(stop, to.part.start[0]), stop}) {
    if (edge <= open_.start) continue;
    decoder_.advance(box_of({open_.start, edge}), placer_, to);
    open_.start = edge;
  }
}

}  // namespace meshax::detail

#pragma once

#include <meshax/core/arithmetic.hpp>
#include <meshax/map/operand.hpp>

namespace meshax::detail {

/// Cuts a box into smaller ones: `for (chunk_walk chunks(all, limits); chunks.next();) use(chunks.box());`. A limit of
/// zero leaves a level whole.
template <int Depth>
class chunk_walk {
 public:
  chunk_walk(const nest_box<Depth>& all, const nest_index<Depth>& limits) : all_(all) {
    for (int level = 0; level < Depth; ++level) {
      lengths_.at[level] = limits.at[level] == 0 ? greater(1, all.size(level)) : limits.at[level];
      counts_.stop.at[level] = ceil_div(all.size(level), lengths_.at[level]);
    }
  }

  index_t count() const { return counts_.count(); }
  bool next() { return ++position_ < count(); }

  nest_box<Depth> box() const {
    const nest_index<Depth> number = counts_.locate(position_);
    nest_box<Depth> part = all_;
    for (int level = 0; level < Depth; ++level) {
      part.start.at[level] += number.at[level] * lengths_.at[level];
      part.stop.at[level] = part.start.at[level] + lesser(lengths_.at[level], part.size(level));
    }
    return part;
  }

 private:
  nest_box<Depth> all_;
  nest_index<Depth> lengths_{};
  nest_box<Depth> counts_{};
  index_t position_ = -1;
};

}  // namespace meshax::detail

#include "knowledge.hpp"

#include <algorithm>
#include <functional>

namespace sim::ptx {

struct knowledge::node {
  int side_of(word id) const { return (id & bit) == 0 ? 0 : 1; }
  /// Whether the id agrees with this node's above the bit.
  bool covers(word id) const { return (id ^ key) <= (bit == 0 ? 0 : 2 * bit - 1); }

  word key = 0;  ///< of any leaf below
  word bit = 0;  ///< in which the two sides differ; zero in a leaf
  std::array<link, 2> sides;
  lane_clocks clocks{};
};

knowledge::knowledge(word warp_id, const lane_clocks& clocks)
    : root_(std::make_shared<node>(node{.key = warp_id, .clocks = clocks})) {}

std::uint32_t knowledge::clock_of(word warp_id, int lane) const {
  const node* n = root_.get();
  while (n != nullptr && n->bit != 0) n = n->sides[n->side_of(warp_id)].get();
  return n != nullptr && n->key == warp_id ? n->clocks[lane] : 0;
}

knowledge::link knowledge::joined(const link& a, const link& b) {
  if (a == b || !b) return a;
  if (!a) return b;
  if (a->bit < b->bit) return joined(b, a);
  node made = *a;
  if (!a->covers(b->key)) {
    made = {.key = a->key, .bit = std::bit_floor(a->key ^ b->key)};
    made.sides[made.side_of(a->key)] = a;
    made.sides[made.side_of(b->key)] = b;
  } else if (a->bit > b->bit) {
    link& side = made.sides[made.side_of(b->key)];
    side = joined(side, b);
  } else if (a->bit != 0) {
    made.sides = {joined(a->sides[0], b->sides[0]), joined(a->sides[1], b->sides[1])};
  } else {
    std::ranges::transform(a->clocks, b->clocks, made.clocks.begin(), std::ranges::max);
  }
  const auto repeats = [&made](const link& old) {
    return old->bit == made.bit && old->sides == made.sides && old->clocks == made.clocks;
  };
  return repeats(a) ? a : repeats(b) ? b : std::make_shared<node>(std::move(made));
}

}  // namespace sim::ptx

#include "addresses.hpp"
#include "decoder.hpp"
#include "grid.hpp"

namespace sim::ptx {
namespace {

word extent(const dim3& extents, int axis) { return std::array{extents.x, extents.y, extents.z}[axis]; }

word coordinate(word index, const dim3& extents, int axis) {
  // The common case spares each lane two divisions.
  if (extents.y == 1 && extents.z == 1) return axis == 0 ? index : 0;
  for (int inner = 0; inner < axis; ++inner) index /= extent(extents, inner);
  return index % extent(extents, axis);
}

const launch& launch_of(const warp& w) { return w.own_grid().launched(); }

/// `f(warp, axis, lane)` gives the register's value.
template <class F>
handler reader(F /*f*/) {
  return [](warp& w, const instruction& i, lane_mask lanes) {
    compute(w, i, lanes, [&](int lane) -> word { return F{}(w, i.mode, lane); });
    w.mark(i.out[0], 0, 0, lanes);
  };
}

/// It goes forward, and measures nothing.
void read_clock(warp& w, const instruction& i, lane_mask lanes) {
  static word now = 0;
  w.fill(i.out[0], now += 1000, lanes);
}

const std::map<std::string_view, handler>& readers() {
  using from = const warp&;
  static const auto* const all = new std::map<std::string_view, handler>{
      {"%tid", reader([](from w, int axis, int lane) {
         return coordinate(w.index() * warp_size + lane, launch_of(w).threads, axis);
       })},
      {"%ctaid",
       reader([](from w, int axis, int) { return coordinate(w.own_block().index(), launch_of(w).blocks, axis); })},
      {"%ntid", reader([](from w, int axis, int) { return extent(launch_of(w).threads, axis); })},
      {"%nctaid", reader([](from w, int axis, int) { return extent(launch_of(w).blocks, axis); })},
      {"%laneid", reader([](from, int, int lane) { return lane; })},
      {"%warpid", reader([](from w, int, int) { return w.index(); })},
      {"%smid", reader([](from w, int, int) { return w.own_block().index() % detail::multiprocessors; })},
      {"%nsmid", reader([](from, int, int) { return detail::multiprocessors; })},
      {"%lanemask_eq", reader([](from, int, int lane) { return lane_bit(lane); })},
      {"%lanemask_lt", reader([](from, int, int lane) { return low_bits(lane); })},
      {"%lanemask_le", reader([](from, int, int lane) { return low_bits(lane + 1); })},
      {"%lanemask_ge", reader([](from, int, int lane) { return ~low_bits(lane); })},
      {"%lanemask_gt", reader([](from, int, int lane) { return ~low_bits(lane + 1); })},
      {"%dynamic_smem_size", reader([](from w, int, int) { return launch_of(w).shared_bytes; })},
      {"%reserved_smem_offset_1", reader([](from, int, int) { return shared_address_of(reserved_shared); })},
      // Where cooperative groups look for the grid's barrier.
      {"%envreg1", reader([](from w, int, int) { return w.own_grid().workspace() >> 32; })},
      {"%envreg2", reader([](from w, int, int) { return w.own_grid().workspace(); })},
      {"%clock", read_clock},
      {"%clock64", read_clock},
      {"%globaltimer", read_clock},
  };
  return *all;
}

}  // namespace

std::optional<instruction> special_register(std::string_view name) {
  int axis = 0;
  if (name.ends_with(".x") || name.ends_with(".y") || name.ends_with(".z")) {
    axis = name.back() - 'x';
    name.remove_suffix(2);
  }
  const auto found = readers().find(name);
  if (found == readers().end()) return std::nullopt;
  return instruction{.run = found->second, .mode = axis};
}

}  // namespace sim::ptx

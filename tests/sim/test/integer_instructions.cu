#include <algorithm>
#include <bit>

#include "one_instruction.hpp"

namespace ptx_test {

__extension__ using u128 = unsigned __int128;
__extension__ using s128 = __int128;

inline s32 clamped(s64 value) { return static_cast<s32>(std::clamp<s64>(value, INT32_MIN, INT32_MAX)); }

TEST_CASE("integer arithmetic") {
  CHECK_PTX("add.s16 hd, ha, hb", [](u16 a, u16 b) { return u16(a + b); });
  CHECK_PTX("add.s64 xd, xa, -5", [](u64 a) { return a - 5; });
  CHECK_PTX("add.sat.s32 rd, ra, rb", [](s32 a, s32 b) { return clamped(s64{a} + b); });
  CHECK_PTX("sub.u32 rd, ra, rb", [](u32 a, u32 b) { return a - b; });
  CHECK_PTX("sub.sat.s32 rd, ra, rb", [](s32 a, s32 b) { return clamped(s64{a} - b); });
  CHECK_PTX("mul.lo.s64 xd, xa, xb", [](u64 a, u64 b) { return a * b; });
  CHECK_PTX("mul.hi.s32 rd, ra, rb", [](s32 a, s32 b) { return s32(s64{a} * b >> 32); });
  CHECK_PTX("mul.hi.u64 xd, xa, xb", [](u64 a, u64 b) { return u64(u128{a} * b >> 64); });
  CHECK_PTX("mul.hi.s64 xd, xa, xb", [](s64 a, s64 b) { return s64(s128{a} * b >> 64); });
  CHECK_PTX("mul.wide.s32 xd, ra, rb", [](s32 a, s32 b) { return s64{a} * b; });
  CHECK_PTX("mul.wide.u16 rd, ha, hb", [](u16 a, u16 b) { return u32{a} * b; });
  CHECK_PTX("mad.lo.s32 rd, ra, rb, rc", [](u32 a, u32 b, u32 c) { return a * b + c; });
  CHECK_PTX("mad.hi.u32 rd, ra, rb, rc", [](u32 a, u32 b, u32 c) { return u32(u64{a} * b >> 32) + c; });
  CHECK_PTX("mad.wide.s32 xd, ra, rb, xc", [](s32 a, s32 b, u64 c) { return u64(s64{a} * b) + c; });
  CHECK_PTX("mul24.lo.u32 rd, ra, rb", [](u32 a, u32 b) { return (a & 0xFFFFFF) * (b & 0xFFFFFF); });
  CHECK_PTX("mul24.hi.s32 rd, ra, rb", [](s32 a, s32 b) { return s32(s64{a << 8 >> 8} * (b << 8 >> 8) >> 16); });
  CHECK_PTX("or.b32 rb, rb, 2; div.s32 rd, ra, rb", [](s32 a, s32 b) { return s32(s64{a} / (b | 2)); });
  CHECK_PTX("or.b64 xb, xb, 1; div.u64 xd, xa, xb", [](u64 a, u64 b) { return a / (b | 1); });
  CHECK_PTX("or.b64 xb, xb, 1; rem.s64 xd, xa, xb", [](s64 a, s64 b) { return s64(s128{a} % (b | 1)); });
  CHECK_PTX("or.b32 rb, rb, 1; rem.u32 rd, ra, rb", [](u32 a, u32 b) { return a % (b | 1); });
  CHECK_PTX("neg.s64 xd, xa", [](u64 a) { return 0 - a; });
  CHECK_PTX("abs.s32 rd, ra", [](s32 a) { return u32(std::abs(s64{a})); });
  CHECK_PTX("min.s16 hd, ha, hb", [](s16 a, s16 b) { return std::min(a, b); });
  CHECK_PTX("min.u32 rd, ra, rb", [](u32 a, u32 b) { return std::min(a, b); });
  CHECK_PTX("max.s64 xd, xa, xb", [](s64 a, s64 b) { return std::max(a, b); });
  CHECK_PTX("sad.s32 rd, ra, rb, rc", [](s32 a, s32 b, u32 c) { return u32(std::abs(s64{a} - b)) + c; });
  CHECK_PTX("dp4a.s32.u32 rd, ra, rb, rc", [](u32 a, u32 b, u32 sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += s8(a >> shift) * u8(b >> shift);
    return sum;
  });
}

#define ON_HALVES(text)                                                                                  \
  "{ .reg .b32 a1, b1, c1, d0, d1; mov.b64 {r, a1}, xa; mov.b64 {r, b1}, xb; mov.b64 {r, c1}, xc; " text \
  "; mov.b64 xd, {d0, d1}; }  mov.b32 r, 0"

TEST_CASE("carries") {
  CHECK_PTX(ON_HALVES("add.cc.u32 d0, ra, rb; addc.u32 d1, a1, b1"), [](u64 a, u64 b) { return a + b; });
  CHECK_PTX(ON_HALVES("sub.cc.u32 d0, ra, rb; subc.u32 d1, a1, b1"), [](u64 a, u64 b) { return a - b; });
  CHECK_PTX(ON_HALVES("mad.lo.cc.u32 d0, ra, rb, rc; madc.hi.u32 d1, ra, rb, c1"),
            [](u32 a, u32 b, u64 c) { return u64{a} * b + c; });
  CHECK_PTX("add.cc.u64 x, xa, xb; addc.cc.u64 x, xc, 0; addc.u64 xd, 0, 0",
            [](u64 a, u64 b, u64 c) { return u64((((u128{a} + b) >> 64) + c) >> 64); });
}

/// Builds a value from `bit(i)`, as the manual's pseudocode does.
template <class T, class F>
T bit_by_bit(F bit) {
  T value = 0;
  for (u32 i = 0; i < 8 * sizeof(T); ++i) value |= T(bit(i) & 1) << i;
  return value;
}

TEST_CASE("logic and shifts") {
  CHECK_PTX("and.b32 rd, ra, rb", [](u32 a, u32 b) { return a & b; });
  CHECK_PTX("or.b64 xd, xa, xb", [](u64 a, u64 b) { return a | b; });
  CHECK_PTX("xor.b16 hd, ha, hb", [](u16 a, u16 b) { return u16(a ^ b); });
  CHECK_PTX("not.b32 rd, ra", [](u32 a) { return ~a; });
  CHECK_PTX("cnot.b32 rd, ra", [](u32 a) { return u32{a == 0}; });
  CHECK_PTX("lop3.b32 rd, ra, rb, rc, 0x1A", [](u32 a, u32 b, u32 c) { return ((a & b) | c) ^ a; });
  CHECK_PTX("setp.lt.u32 p, ra, rb; and.pred p, p, q", [](u32 a, u32 b, u32 c) { return a < b && (c & 1) != 0; });
  CHECK_PTX("setp.lt.u32 p, ra, rb; or.pred p, p, q", [](u32 a, u32 b, u32 c) { return a < b || (c & 1) != 0; });
  CHECK_PTX("setp.lt.u32 p, ra, rb; not.pred q, q; xor.pred p, p, q",
            [](u32 a, u32 b, u32 c) { return (a < b) != ((c & 1) == 0); });
  CHECK_PTX("shl.b32 rd, ra, rb", [](u32 a, u32 b) { return b > 31 ? 0 : a << b; });
  CHECK_PTX("shl.b64 xd, xa, rb", [](u64 a, u32 b) { return b > 63 ? 0 : a << b; });
  CHECK_PTX("shr.u16 hd, ha, rb", [](u16 a, u32 b) { return u16(b > 15 ? 0 : a >> b); });
  CHECK_PTX("shr.s32 rd, ra, rb", [](s32 a, u32 b) { return a >> std::min(b, 31U); });
  CHECK_PTX("shr.b64 xd, xa, rb", [](u64 a, u32 b) { return b > 63 ? 0 : a >> b; });
  CHECK_PTX("shf.l.wrap.b32 rd, ra, ra, rb", [](u32 a, u32 b) { return std::rotl(a, int(b % 32)); });
  CHECK_PTX("shf.l.clamp.b32 rd, ra, rb, rc",
            [](u32 a, u32 b, u32 c) { return c > 31 ? a : u32((u64{b} << 32 | a) << c >> 32); });
  CHECK_PTX("shf.r.clamp.b32 rd, ra, rb, rc",
            [](u32 a, u32 b, u32 c) { return c > 31 ? b : u32((u64{b} << 32 | a) >> c); });
  CHECK_PTX("mov.b64 xd, {hc, hb, ha, 7}",
            [](u16 a, u16 b, u16 c) { return c | u64{b} << 16 | u64{a} << 32 | 7UL << 48; });
  CHECK_PTX("mov.b64 {h, _, hd, hb}, xa", [](u64 a) { return u16(a >> 32); });
}

TEST_CASE("bit fields") {
  CHECK_PTX("popc.b32 rd, ra", [](u32 a) { return std::popcount(a); });
  CHECK_PTX("clz.b32 rd, ra", [](u32 a) { return std::countl_zero(a); });
  CHECK_PTX("clz.b64 rd, xa", [](u64 a) { return std::countl_zero(a); });
  CHECK_PTX("brev.b32 rd, ra", [](u32 a) { return bit_by_bit<u32>([a](u32 i) { return a >> (31 - i); }); });
  CHECK_PTX("bfind.s64 rd, xa", [](s64 a) { return 63 - std::countl_zero(u64(a < 0 ? ~a : a)); });
  CHECK_PTX("bfind.shiftamt.u32 rd, ra", [](u32 a) { return a == 0 ? -1 : std::countl_zero(a); });
  CHECK_PTX("bfe.u64 xd, xa, rb, rc", [](u64 a, u8 start, u8 width) {
    return bit_by_bit<u64>([=](u32 i) { return i < width && start + i < 64 ? a >> (start + i) : 0; });
  });
  CHECK_PTX("bfe.s32 rd, ra, rb, rc", [](u32 a, u8 start, u8 width) {
    const u32 sign = width == 0 ? 0 : a >> std::min(start + width - 1, 31);
    return bit_by_bit<u32>([=](u32 i) { return i < width && start + i < 32 ? a >> (start + i) : sign; });
  });
  CHECK_PTX("bfi.b32 rd, ra, rb, rc, 9", [](u32 a, u32 b, u8 start) {
    return bit_by_bit<u32>([=](u32 i) { return i >= start && i < start + 9U ? a >> (i - start) : b >> i; });
  });
  CHECK_PTX("bmsk.clamp.b32 rd, ra, rb", [](u32 start, u32 width) {
    return bit_by_bit<u32>([=](u32 i) { return i >= start && i - start < width; });
  });
  CHECK_PTX("bmsk.wrap.b32 rd, ra, rb", [](u32 start, u32 width) { return ((1U << width % 32) - 1) << start % 32; });
  CHECK_PTX("szext.clamp.s32 rd, ra, rb", [](s32 a, u32 n) {
    return n == 0 ? 0 : n > 31 ? a : a << (32 - n) >> (32 - n);
  });
  CHECK_PTX("szext.wrap.u32 rd, ra, rb", [](u32 a, u32 n) { return a & ((1U << n % 32) - 1); });
  CHECK_PTX("prmt.b32 rd, ra, rb, rc", [](u32 a, u32 b, u32 c) {
    return bit_by_bit<u32>([=](u32 i) {
      const u32 choice = c >> i / 8 * 4;
      return ((choice & 4) != 0 ? b : a) >> (choice % 4 * 8 + ((choice & 8) != 0 ? 7 : i % 8));
    });
  });
  CHECK_PTX("fns.b32 rd, ra, 4, 2",
            [](u32 a) { return std::popcount(a &= ~15U) < 2 ? -1 : std::countr_zero(a & (a - 1)); });
  CHECK_PTX("fns.b32 rd, ra, 31, -1", [](u32 a) { return 31 - std::countl_zero(a); });
  CHECK_PTX("fns.b32 rd, ra, 3, 0", [](u32 a) { return (a & 8) != 0 ? 3 : -1; });
}

TEST_CASE("integers compared, selected and resized") {
  CHECK_PTX("setp.eq.b16 p, ha, hb", [](u16 a, u16 b) { return a == b; });
  CHECK_PTX("setp.ne.s32 p, ra, -1", [](s32 a) { return a != -1; });
  CHECK_PTX("setp.lt.s32 p, ra, rb", [](s32 a, s32 b) { return a < b; });
  CHECK_PTX("setp.le.u64 p, xa, xb", [](u64 a, u64 b) { return a <= b; });
  CHECK_PTX("setp.gt.s64 p, xa, xb", [](s64 a, s64 b) { return a > b; });
  CHECK_PTX("setp.ge.s16 q|p, ha, hb", [](s16 a, s16 b) { return a < b; });
  CHECK_PTX("setp.hi.or.u32 p, ra, rb, !q", [](u32 a, u32 b, u32 c) { return a > b || (c & 1) == 0; });
  CHECK_PTX("setp.ls.and.u32 p, ra, rb, q", [](u32 a, u32 b, u32 c) { return a <= b && (c & 1) != 0; });
  CHECK_PTX("set.lt.u32.s32 rd, ra, rb", [](s32 a, s32 b) { return a < b ? ~0U : 0; });
  CHECK_PTX("set.lo.f32.u32 rd, ra, rb", [](u32 a, u32 b) { return a < b ? 1.F : 0.F; });
  CHECK_PTX("selp.b64 xd, xa, xb, q", [](u64 a, u64 b, u32 c) { return (c & 1) != 0 ? a : b; });
  CHECK_PTX("cvt.s64.s32 xd, ra", [](s32 a) { return s64{a}; });
  CHECK_PTX("cvt.u64.u16 xd, ha", [](u16 a) { return u64{a}; });
  CHECK_PTX("cvt.u32.s8 rd, ra", [](s8 a) { return u32(s32{a}); });
  CHECK_PTX("cvt.s8.u64 rd, xa", [](u64 a) { return s32{s8(a)}; });
  CHECK_PTX("cvt.sat.u8.s32 rd, ra", [](s32 a) { return std::clamp(a, 0, 255); });
  CHECK_PTX("cvt.sat.s32.u64 rd, xa", [](u64 a) { return u32(std::min<u64>(a, INT32_MAX)); });
  CHECK_PTX(
      "{ and.b32 r, ra, 1; ways: .branchtargets even, odd; brx.idx r, ways; even: mov.b32 rd, 5; odd: add.s32 rd, rd, "
      "1; } mov.b32 r, 0",
      [](u32 a) { return a % 2 == 0 ? 6 : 1; });
}

/// Runs the instruction on a cell that holds a, and gives what it then holds plus thrice the result.
#define ATOMIC(type, reg, text)                                                                      \
  "{ .shared .align 8 .b64 cells[75]; .reg .b32 at, me; mov.u32 me, %%tid.x; mov.u32 at, cells;"     \
  "mad.lo.u32 at, me, 8, at; st.shared.b" type " [at], " reg "a; " text "; ld.shared.b" type " " reg \
  ", [at];"                                                                                          \
  "mad.lo.u" type " " reg "d, " reg "d, 3, " reg "; } mov.b32 r, 0"

TEST_CASE("atomic operations") {
  CHECK_PTX(ATOMIC("64", "x", "atom.shared.add.u64 xd, [at], xb"), [](u64 a, u64 b) { return a + b + 3 * a; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.add.u32 [at], rb"), [](u32 a, u32 b) { return a + b; });
  CHECK_PTX(ATOMIC("32", "r", "atom.shared.exch.b32 rd, [at], rb"), [](u32 a, u32 b) { return b + 3 * a; });
  CHECK_PTX(ATOMIC("16", "h", "atom.shared.cas.b16 hd, [at], hb, hc"),
            [](u16 a, u16 b, u16 c) { return u16((a == b ? c : a) + 3 * a); });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.inc.u32 [at], rb"), [](u32 a, u32 b) { return a >= b ? 0 : a + 1; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.dec.u32 [at], rb"), [](u32 a, u32 b) { return a == 0 || a > b ? b : a - 1; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.min.s32 [at], rb"), [](s32 a, s32 b) { return std::min(a, b); });
  CHECK_PTX(ATOMIC("64", "x", "red.shared.max.u64 [at], xb"), [](u64 a, u64 b) { return std::max(a, b); });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.and.b32 [at], rb"), [](u32 a, u32 b) { return a & b; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.or.b32 [at], rb"), [](u32 a, u32 b) { return a | b; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.xor.b32 [at], rb"), [](u32 a, u32 b) { return a ^ b; });
  CHECK_PTX(ATOMIC("32", "r", "red.shared.add.f32 [at], rb"), [](float a, float b) { return a + b; });
  CHECK_PTX(ATOMIC("64", "x", "red.shared.add.f64 [at], xb"), [](double a, double b) { return a + b; });
  CHECK_PTX(ATOMIC("16", "h", "red.shared.add.noftz.f16 [at], hb"),
            [](__half a, __half b) { return __half(float(a) + float(b)); });
  CHECK_PTX(ATOMIC("32", "r", "ld.shared.s8 rd, [at+1]"), [](u32 a) { return a + 3 * s8(a >> 8); });
}

}  // namespace ptx_test

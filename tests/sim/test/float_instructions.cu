#include <algorithm>
#include <cfenv>

#include "one_instruction.hpp"

namespace ptx_test {

using f16 = __half;
using bf16 = __nv_bfloat16;

/// `f(operands...)` in that rounding mode. The volatile copies keep the arithmetic between the two calls.
template <class F, class... In>
auto rounded(int mode, F f, In... in) {
  std::fesetround(mode);
  const volatile auto result = f(*static_cast<volatile In*>(&in)...);
  std::fesetround(FE_TONEAREST);
  return result;
}

inline float flushed(float a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.F, a) : a; }
inline float saturated(float a) { return a > 0 ? std::min(a, 1.F) : 0.F; }
inline double wide(float a) { return a; }

template <class T>
T least(T a, T b) {
  return a == b && std::signbit(b) ? b : a == b ? a : std::fmin(a, b);
}

TEST_CASE("arithmetic on floats") {
  CHECK_PTX("add.rn.f32 rd, ra, rb", [](float a, float b) { return a + b; });
  CHECK_PTX("add.ftz.f32 rd, ra, rb", [](float a, float b) { return flushed(flushed(a) + flushed(b)); });
  CHECK_PTX("add.sat.f32 rd, ra, rb", [](float a, float b) { return saturated(a + b); });
  CHECK_PTX("add.rz.f32 rd, ra, rb", [](float a, float b) { return rounded(FE_TOWARDZERO, std::plus(), a, b); });
  CHECK_PTX("add.f32 rd, ra, 0d3FF8000000000000", [](float a) { return a + 1.5F; });
  CHECK_PTX("sub.rm.f64 xd, xa, xb", [](double a, double b) { return rounded(FE_DOWNWARD, std::minus(), a, b); });
  CHECK_PTX("mul.rn.f64 xd, xa, -2.5", [](double a) { return a * -2.5; });
  CHECK_PTX("mul.rp.f32 rd, ra, rb", [](float a, float b) { return rounded(FE_UPWARD, std::multiplies(), a, b); });
  CHECK_PTX("fma.rn.f32 rd, ra, rb, rc", [](float a, float b, float c) { return std::fma(a, b, c); });
  CHECK_PTX("fma.rm.f32 rd, ra, rb, rc", [](float a, float b, float c) { return rounded(FE_DOWNWARD, fmaf, a, b, c); });
  CHECK_PTX("mad.rn.f64 xd, xa, xb, xc", [](double a, double b, double c) { return std::fma(a, b, c); });
  CHECK_PTX("div.rn.f32 rd, ra, rb", [](float a, float b) { return a / b; });
  CHECK_PTX("div.rz.f64 xd, xa, xb", [](double a, double b) { return rounded(FE_TOWARDZERO, std::divides(), a, b); });
  CHECK_PTX("rcp.rn.f64 xd, xa", [](double a) { return 1 / a; });
  CHECK_PTX("sqrt.rn.f32 rd, ra", [](float a) { return std::sqrt(a); });
  CHECK_PTX("min.f32 rd, ra, rb", [](float a, float b) { return std::isnan(a) ? b : std::isnan(b) ? a : least(a, b); });
  CHECK_PTX("max.NaN.f32 rd, ra, rb", [](float a, float b) { return std::isunordered(a, b) ? NAN : -least(-a, -b); });
  CHECK_PTX("max.f64 xd, xa, xb", [](double a, double b) {
    return std::isnan(a) ? b : std::isnan(b) ? a : -least(-a, -b);
  });
  CHECK_PTX("neg.f64 xd, xa", [](double a) { return -a; });
  CHECK_PTX("abs.ftz.f32 rd, ra", [](float a) { return flushed(std::abs(a)); });
  CHECK_PTX("copysign.f32 rd, ra, rb", [](float a, float b) { return std::copysign(b, a); });
}

TEST_CASE("approximate instructions") {
  CHECK_PTX("div.full.f32 rd, ra, rb", [](float a, float b) { return float(wide(a) / b); }, 1e-6);
  CHECK_PTX("div.approx.f32 rd, ra, 0f40400000", [](float a) { return a / 3; }, 1e-6);
  CHECK_PTX("div.approx.f32 rd, ra, 0f7F000000", [](float a) { return a * 0; }, 1e-6);
  CHECK_PTX("rcp.approx.ftz.f32 rd, ra", [](float a) { return 1 / flushed(a); }, 1e-6);
  CHECK_PTX("sqrt.approx.f32 rd, ra", [](float a) { return float(std::sqrt(wide(a))); }, 1e-6);
  CHECK_PTX("rsqrt.approx.f32 rd, ra", [](float a) { return 1 / std::sqrt(a); }, 1e-6);
  CHECK_PTX("ex2.approx.f32 rd, ra", [](float a) { return float(std::pow(2., a)); }, 1e-6);
  CHECK_PTX("lg2.approx.f32 rd, ra", [](float a) { return float(std::log(wide(a)) / std::log(2.)); }, 1e-6);
  CHECK_PTX("tanh.approx.f32 rd, ra", [](float a) { return float(std::tanh(wide(a))); }, 1e-3);
  CHECK_PTX(
      "cvt.sat.f32.f32 ra, ra; sin.approx.f32 rd, ra", [](float a) { return float(std::sin(wide(saturated(a)))); },
      1e-6);
  CHECK_PTX(
      "cvt.sat.f32.f32 ra, ra; cos.approx.f32 rd, ra", [](float a) { return float(std::cos(wide(saturated(a)))); },
      1e-6);
}

TEST_CASE("16-bit floats") {
  CHECK_PTX("add.f16 hd, ha, hb", [](f16 a, f16 b) { return f16(wide(a) + wide(b)); });
  CHECK_PTX("mul.rn.f16 hd, ha, hb", [](f16 a, f16 b) { return f16(wide(a) * wide(b)); });
  CHECK_PTX("fma.rn.f16 hd, ha, hb, hc", [](f16 a, f16 b, f16 c) { return f16(wide(a) * wide(b) + wide(c)); });
  CHECK_PTX("mov.b16 hc, 0; fma.rn.relu.bf16 hd, ha, hb, hc", [](bf16 a, bf16 b) {
    const double product = wide(a) * wide(b);
    return bf16(product <= 0 ? 0 : product);
  });
  // 1.5 * (1 + 3/128) lies midway between two values, and an addend far too small for a double still decides.
  CHECK_PTX("mov.b16 ha, 0x3FC0; mov.b16 hb, 0x3F83; mov.b16 hc, 0x0080; fma.rn.bf16 hd, ha, hb, hc",
            [] { return u16{0x3FC5}; });
  CHECK_PTX("mov.b32 ra, {hc, ha}; mov.b32 rb, {hc, hb}; sub.f16x2 r, ra, rb; mov.b32 {h, hd}, r",
            [](f16 a, f16 b, f16) { return f16(wide(a) - wide(b)); });
  CHECK_PTX("mov.b32 ra, {hb, ha}; neg.bf16x2 r, ra; mov.b32 {h, hd}, r", [](bf16 a, bf16) { return bf16(-wide(a)); });
  CHECK_PTX("min.bf16 hd, ha, hb", [](bf16 a, bf16 b) { return bf16(least(wide(a), wide(b))); });
  CHECK_PTX("setp.gtu.f16 p, ha, hb", [](f16 a, f16 b) { return !(wide(a) <= wide(b)); });
  CHECK_PTX("mov.b32 ra, {hc, ha}; mov.b32 rb, {hc, hb}; setp.lt.f16x2 q|p, ra, rb",
            [](f16 a, f16 b, f16) { return wide(a) < wide(b); });
  CHECK_PTX("mov.b32 ra, {ha, hb}; mov.b32 rb, {hb, ha}; set.lt.f16x2.f16x2 rd, ra, rb", [](f16 a, f16 b) {
    return wide(a) < wide(b) ? 0x3C00U : wide(b) < wide(a) ? 0x3C00'0000U : 0;
  });
}

/// What PTX makes of a whole number, or of NaN.
template <class T>
T as_integer(long double whole, T for_nan) {
  using limits = std::numeric_limits<T>;
  return std::isnan(whole) ? for_nan : static_cast<T>(std::clamp<long double>(whole, limits::min(), limits::max()));
}

TEST_CASE("conversions") {
  CHECK_PTX("cvt.rn.f32.s64 rd, xa", [](s64 a) { return float(a); });
  CHECK_PTX("cvt.rn.f64.u64 xd, xa", [](u64 a) { return double(a); });
  CHECK_PTX("cvt.rp.f32.s32 rd, ra", [](s32 a) { return rounded(FE_UPWARD, [](s32 n) { return float(n); }, a); });
  CHECK_PTX("cvt.rn.f32.f64 rd, xa", [](double a) { return float(a); });
  CHECK_PTX("cvt.rz.f32.f64 rd, xa",
            [](double a) { return rounded(FE_TOWARDZERO, [](double x) { return float(x); }, a); });
  CHECK_PTX("cvt.ftz.f64.f32 xd, ra", [](float a) { return wide(flushed(a)); });
  CHECK_PTX("cvt.rzi.s32.f32 rd, ra", [](float a) { return as_integer<s32>(std::trunc(a), 0); });
  CHECK_PTX("cvt.rni.s32.f64 rd, xa", [](double a) { return as_integer<s32>(std::nearbyint(a), INT32_MIN); });
  CHECK_PTX("cvt.rmi.s64.f32 xd, ra", [](float a) { return as_integer<s64>(std::floor(a), INT64_MIN); });
  CHECK_PTX("cvt.rpi.u64.f64 xd, xa", [](double a) { return as_integer<u64>(std::ceil(a), u64{1} << 63); });
  CHECK_PTX("cvt.rzi.u16.f16 hd, ha", [](f16 a) { return as_integer<u16>(std::trunc(wide(a)), 0); });
  CHECK_PTX("cvt.rni.f32.f32 rd, ra", [](float a) { return std::nearbyint(a); });
  CHECK_PTX("cvt.rmi.f64.f64 xd, xa", [](double a) { return std::floor(a); });
  CHECK_PTX("cvt.f32.f16 rd, ha", [](f16 a) { return __half2float(a); });
  CHECK_PTX("cvt.rn.f16.f32 hd, ra", [](float a) { return __float2half_rn(a); });
  CHECK_PTX("cvt.rz.f16.f32 hd, ra", [](float a) { return __float2half_rz(a); });
  CHECK_PTX("cvt.rm.f16.f32 hd, ra", [](float a) { return __float2half_rd(a); });
  CHECK_PTX("cvt.rp.f16.f32 hd, ra", [](float a) { return __float2half_ru(a); });
  CHECK_PTX("cvt.rn.f16.f64 hd, xa", [](double a) { return __double2half(a); });
  CHECK_PTX("cvt.rn.f16.s32 hd, ra", [](s32 a) { return __int2half_rn(a); });
  CHECK_PTX("cvt.rn.bf16.f32 hd, ra", [](float a) { return __float2bfloat16_rn(a); });
  CHECK_PTX("cvt.rz.bf16.f32 hd, ra", [](float a) { return __float2bfloat16_rz(a); });
  CHECK_PTX("cvt.rn.f16x2.f32 r, ra, rb; mov.b32 {h, hd}, r", [](float a, float) { return __float2half_rn(a); });
  CHECK_PTX("cvt.rn.bf16x2.f32 r, ra, rb; mov.b32 {hd, h}, r", [](float, float b) { return __float2bfloat16_rn(b); });
}

TEST_CASE("floats compared") {
  CHECK_PTX("setp.eq.f32 p, ra, rb", [](float a, float b) { return a == b; });
  CHECK_PTX("setp.ne.f32 p, ra, rb", [](float a, float b) { return std::islessgreater(a, b); });
  CHECK_PTX("setp.neu.f64 p, xa, xb", [](double a, double b) { return a != b; });
  CHECK_PTX("setp.equ.f64 p, xa, xb", [](double a, double b) { return !std::islessgreater(a, b); });
  CHECK_PTX("setp.le.ftz.f32 p, ra, rb", [](float a, float b) { return flushed(a) <= flushed(b); });
  CHECK_PTX("setp.ltu.f32 p, ra, rb", [](float a, float b) { return !std::isgreaterequal(a, b); });
  CHECK_PTX("setp.leu.f32 p, ra, rb", [](float a, float b) { return !std::isgreater(a, b); });
  CHECK_PTX("setp.geu.f32 p, ra, rb", [](float a, float b) { return !std::isless(a, b); });
  CHECK_PTX("setp.nan.f32 p, ra, rb", [](float a, float b) { return std::isunordered(a, b); });
  CHECK_PTX("setp.num.xor.f64 p, xa, xb, q",
            [](double a, double b, u32 c) { return std::isunordered(a, b) == ((c & 1) != 0); });
  CHECK_PTX("testp.finite.f32 p, ra", [](float a) { return std::isfinite(a); });
  CHECK_PTX("testp.infinite.f64 p, xa", [](double a) { return std::isinf(a); });
  CHECK_PTX("testp.notanumber.f32 p, ra", [](float a) { return std::isnan(a); });
  CHECK_PTX("testp.subnormal.f32 p, ra", [](float a) { return std::fpclassify(a) == FP_SUBNORMAL; });
  CHECK_PTX("testp.normal.f32 p, ra", [](float a) { return std::isnormal(a) || a == 0; });
}

template <class T>
__host__ __device__ T mixture(int i) {
  const T x = T(i - 200) * T(0.173);
  return std::sin(x * x * x * x * x) + std::cos(x) + std::exp(-x * x) + std::log1p(x * x) + std::pow(T(1.01), x) +
         std::tanh(x) + std::erf(x) + std::atan2(x, T(3)) + std::fmod(x, T(0.7)) + std::cbrt(x) + std::round(x);
}

TEST_CASE("CUDA's mathematical functions agree with the host's") {
  const auto singles = on_device<float>(400, [] __device__(int i) { return mixture<float>(i); });
  const auto doubles = on_device<double>(400, [] __device__(int i) { return mixture<double>(i); });
  for (int i = 0; i < 400; ++i) {
    CAPTURE(i);
    CHECK(std::abs(singles[i] - mixture<float>(i)) < 1e-4);
    CHECK(std::abs(doubles[i] - mixture<double>(i)) < 1e-12);
  }
}

TEST_CASE("threads add 16-bit floats to one address") {
  const buffer<f16> half_total(1);
  const buffer<bf16> brain_total(1);
  on_device<float>(100, [h = half_total.get(), b = brain_total.get()] __device__(int) {
    return __half2float(atomicAdd(h, f16(1.F))) + __bfloat162float(atomicAdd(b, bf16(2.F)));
  });
  CHECK(wide(half_total.values()[0]) == 100);
  CHECK(wide(brain_total.values()[0]) == 200);
}

TEST_CASE("a kernel rounds in its own way, whatever the host does") {
  const buffer<float> one(std::vector{1.F});
  std::fesetround(FE_UPWARD);
  const auto sums = on_device<float>(1, [at = one.get()] __device__(int) { return *at + 1e-10F; });
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(sums[0] == 1);
}

}  // namespace ptx_test

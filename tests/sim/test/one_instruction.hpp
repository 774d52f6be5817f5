#pragma once

// CHECK_PTX("add.s32 rd, ra, rb", f) runs the instruction on edge cases and random values, and compares each result
// with that of `f` on the host, whose parameters give the operands' types. The operands are a, b and c and the result
// is d, as h for 16 bits, r for 32 and x for 64. A result may also be the predicate p, and q is the lowest bit of c.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "on_device.hpp"

namespace ptx_test {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using s8 = std::int8_t;
using s16 = std::int16_t;
using s32 = std::int32_t;
using s64 = std::int64_t;

template <class T>
u64 bits_of(T value) {
  u64 bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
T from_bits(u64 bits) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

template <class T>
std::vector<u64> edge_cases() {
  std::vector<u64> cases;
  if constexpr (std::is_integral_v<T>) {
    for (const s64 value : {0, 1, 2, 7, 8, 16, 31, 32, 33, 63, 64, 200, 257, -1, -2, -129})
      cases.push_back(static_cast<u64>(value));
    cases.insert(cases.end(), {bits_of(std::numeric_limits<T>::max()), bits_of(std::numeric_limits<T>::min())});
  } else {
    for (const double value : {0., 0.5, 1., 1.5, 2.5, 0.1, 65504., 65520., 3e9, 1e19, 3e38, 1e300, HUGE_VAL}) {
      cases.push_back(bits_of(static_cast<T>(value)));
      cases.push_back(bits_of(static_cast<T>(-value)));
    }
    cases.insert(cases.end(), {1, 3, bits_of(static_cast<T>(std::nan("")))});
  }
  return cases;
}

template <class T>
u64 random_case(std::mt19937_64& random) {
  if (random() % 2 == 0) return random();
  if constexpr (std::is_integral_v<T>) return random() >> random() % 64;
  return bits_of(static_cast<T>(std::uniform_real_distribution(-4., 4.)(random)));
}

template <class T>
bool same_result(u64 got, T wanted, double tolerance) {
  if constexpr (!std::is_integral_v<T>) {
    const auto as_double = [](T value) -> double {
      if constexpr (std::is_floating_point_v<T>) return value;
      return static_cast<float>(value);
    };
    const double a = as_double(from_bits<T>(got));
    const double b = as_double(wanted);
    if (std::isnan(b)) return std::isnan(a);
    if (tolerance != 0 && std::abs(a - b) <= tolerance * std::max(std::abs(b), 1.)) return true;
  }
  return bits_of(from_bits<T>(got)) == bits_of(wanted);
}

using operands = std::array<u64, 3>;

struct instruction_test {
  const char* text;
  std::vector<std::vector<u64>> edges;
  std::vector<u64 (*)(std::mt19937_64&)> randoms;
  std::function<bool(const operands&, u64)> accepts;
  std::function<void(const u64*, u64*, int)> launch;

  void run() const {
    std::mt19937_64 random(1);
    std::vector<operands> cases;
    for (int n = 0; n < 4000; ++n) {
      operands& chosen = cases.emplace_back();
      for (std::size_t k = 0, rest = n; k < edges.size(); rest /= edges[k++].size())
        chosen[k] = n < 1000 && k < 2   ? edges[k][rest % edges[k].size()]
                    : random() % 4 == 0 ? edges[k][random() % edges[k].size()]
                                        : randoms[k](random);
    }
    const buffer<operands> in(cases);
    const buffer<u64> out(cases.size());
    launch(reinterpret_cast<const u64*>(in.get()), out.get(), static_cast<int>(cases.size()));
    const std::vector<u64> results = out.values();
    std::size_t n = 0;
    while (n + 1 < cases.size() && accepts(cases[n], results[n])) ++n;
    INFO(text << std::hex << " of " << cases[n][0] << ", " << cases[n][1] << ", " << cases[n][2] << " gave "
              << results[n]);
    CHECK(accepts(cases[n], results[n]));
  }
};

template <class Device>
__global__ void instruction_kernel(const u64* in, u64* out, int count, Device device) {
  // Some warps run with all their lanes, and some with a few.
  for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
    out[i] = device(in[3L * i], in[3L * i + 1], in[3L * i + 2]);
}

template <class Result, class... In, std::size_t... K>
Result call_with(Result (*host)(In...), const operands& given, std::index_sequence<K...> /*places*/) {
  return host(from_bits<In>(given[K])...);
}

template <class Device, class Result, class... In>
void check_instruction(const char* text, Device device, Result (*host)(In...), double tolerance = 0) {
  const auto accepts = [host, tolerance](const operands& given, u64 got) {
    return same_result(got, call_with(host, given, std::index_sequence_for<In...>()), tolerance);
  };
  const auto launch = [device](const u64* in, u64* out, int count) {
    instruction_kernel<<<1, 75>>>(in, out, count, device);
  };
  instruction_test{text, {edge_cases<In>()...}, {random_case<In>...}, accepts, launch}.run();
}

}  // namespace ptx_test

// Unpacking leaves the upper bits in the simulator's narrow registers, which every instruction must ignore.
#define CHECK_PTX(text, ...)                                                                                           \
  check_instruction(                                                                                                   \
      text,                                                                                                            \
      [] __device__(u64 a, u64 b, u64 c) -> u64 {                                                                      \
        u64 d = 0;                                                                                                     \
        asm volatile(                                                                                                  \
            "{ .reg .b16 ha, hb, hc, hd, h; .reg .b32 ra, rb, rc, rd, r; .reg .b64 xa, xb, xc, xd, x;"                 \
            "  .reg .pred p, q; mov.b64 xa, %1; mov.b64 xb, %2; mov.b64 xc, %3;"                                       \
            "  mov.b64 {ra, r}, xa; mov.b64 {rb, r}, xb; mov.b64 {rc, r}, xc;"                                         \
            "  mov.b32 {ha, h}, ra; mov.b32 {hb, h}, rb; mov.b32 {hc, h}, rc;"                                         \
            "  and.b32 r, rc, 1; setp.ne.b32 q, r, 0; mov.pred p, 0; mov.b16 hd, 0; mov.b32 rd, 0; mov.b64 xd, 0;"     \
            "  " text "; cvt.u32.u16 r, hd; or.b32 r, r, rd; @p or.b32 r, r, 1; cvt.u64.u32 x, r; or.b64 %0, x, xd; }" \
            : "=l"(d)                                                                                                  \
            : "l"(a), "l"(b), "l"(c));                                                                                 \
        return d;                                                                                                      \
      },                                                                                                               \
      +__VA_ARGS__)

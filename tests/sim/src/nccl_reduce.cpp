// NCCL's types and reduction operators.

#include <cmath>
#include <cstring>
#include <type_traits>

#include "communicator.hpp"
#include "narrow_float.hpp"

namespace sim::detail {
namespace {

template <class T>
struct native {
  using stored = T;
  static T decode(T value) { return value; }
  static T encode(T value) { return value; }
};

template <class T>
T combine(T a, T b, ncclRedOp_t op) {
  if constexpr (std::is_floating_point_v<T>) {
    if (op == ncclMax) return std::fmax(a, b);
    if (op == ncclMin) return std::fmin(a, b);
    return op == ncclProd ? a * b : a + b;
  } else {
    if (op == ncclMax) return std::max(a, b);
    if (op == ncclMin) return std::min(a, b);
    const auto x = static_cast<std::make_unsigned_t<T>>(a);  // wraps, as on a GPU
    const auto y = static_cast<std::make_unsigned_t<T>>(b);
    return static_cast<T>(op == ncclProd ? x * y : x + y);
  }
}

// From the last rank to the first: NCCL promises no order, so this is not the one that a reference loop would use.
template <class Format>
void reduce_as(std::byte* output, const std::vector<const std::byte*>& inputs, std::size_t count, ncclRedOp_t op) {
  using stored = typename Format::stored;
  using value = decltype(Format::decode(stored{}));
  for (std::size_t offset = 0; offset < count * sizeof(stored); offset += sizeof(stored)) {
    stored total{};
    std::memcpy(&total, inputs.back() + offset, sizeof total);
    for (std::size_t rank = inputs.size() - 1; rank-- > 0;) {
      stored next{};
      std::memcpy(&next, inputs[rank] + offset, sizeof next);
      total = Format::encode(combine(Format::decode(total), Format::decode(next), op));
    }
    if (op == ncclAvg) {
      total = Format::encode(static_cast<value>(Format::decode(total) / static_cast<value>(inputs.size())));
    }
    std::memcpy(output + offset, &total, sizeof total);
  }
}

struct type_info {
  std::size_t bytes;
  decltype(&reduce_as<native<int>>) reduce;
};

template <class Format>
constexpr type_info info{sizeof(typename Format::stored), reduce_as<Format>};

/// In the order of ncclDataType_t.
constexpr type_info types[] = {
    info<native<std::int8_t>>,
    info<native<std::uint8_t>>,
    info<native<std::int32_t>>,
    info<native<std::uint32_t>>,
    info<native<std::int64_t>>,
    info<native<std::uint64_t>>,
    info<narrow_float<std::uint16_t, 10>>,
    info<native<float>>,
    info<native<double>>,
    info<narrow_float<std::uint16_t, 7>>,
    info<narrow_float<std::uint8_t, 3, false>>,
    info<narrow_float<std::uint8_t, 2>>,
};

}  // namespace

std::size_t size_of(ncclDataType_t type) { return types[type].bytes; }

void reduce(std::byte* output, const std::vector<const std::byte*>& inputs, std::size_t count, ncclDataType_t type,
            ncclRedOp_t op) {
  types[type].reduce(output, inputs, count, op);
}

}  // namespace sim::detail

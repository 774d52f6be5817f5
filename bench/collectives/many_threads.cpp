// A one-float psum on 2 to 1,024 CPU devices of one process: bare, and as a whole call. Times are medians.

#include <malloc.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include <meshax/meshax.hpp>

#include "timing.hpp"

namespace mx = meshax;

namespace {

struct x : mx::axis<"x"> {};

struct costs {
  double bare_us;
  double call_us;
  double heap_kib;
};

double heap_in_use() { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); }

costs measure(int devices) {
  constexpr int runs = 15;
  const int repeats = std::max(2, 2048 / devices);  // in a run, so that reading the clock does not count
  const double heap_before = heap_in_use();
  const auto ones = mx::shard<mx::spec<x>>(mx::make_mesh<x>(mx::cpu::devices(devices)), std::vector(devices, 1.0F));

  double bare_ms = 0;
  mx::shard_map([&](auto& device, auto mine) {
    const auto sums = mx::empty<float>(device, 1);
    const double ms = bench::median_milliseconds(runs, [&] {
      for (int i = 0; i < repeats; ++i) mx::psum<x>(device, mine, mx::into(sums));
    });
    if (sums.data()[0] != static_cast<float>(devices)) throw std::runtime_error("a wrong sum");
    if (device.id() == 0) bare_ms = ms;
  })(ones);

  const auto sum = mx::shard_map<mx::spec<mx::none>>([](auto& device, auto mine) { return mx::psum<x>(device, mine); });
  const double call_ms = bench::median_milliseconds(runs, [&] {
    for (int i = 0; i < repeats; ++i) sum(ones);
  });
  return {bare_ms * 1e3 / repeats, call_ms * 1e3 / repeats, (heap_in_use() - heap_before) / 1024};
}

}  // namespace

int main() {
  costs base{};
  for (const int devices : {2, 16, 64, 256, 1024}) {
    const costs found = measure(devices);
    const std::string where = std::to_string(devices) + "_threads";
    bench::report("psum_bare_" + where + "_us", found.bare_us);
    bench::report("psum_call_" + where + "_us", found.call_us);
    bench::report("heap_" + where + "_kib", found.heap_kib);
    if (devices == 64) base = found;
    if (devices != 1024) continue;
    bench::report("psum_bare_1024_vs_64", found.bare_us / base.bare_us);
    bench::report("psum_call_1024_vs_64", found.call_us / base.call_us);
    bench::report("heap_1024_vs_64", found.heap_kib / base.heap_kib);
  }
}

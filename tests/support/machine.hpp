#pragma once

// The devices that the behavioural suite runs on: CPU threads, or with MESHAX_TEST_GPU, real or simulated GPUs: see
// gpus.hpp. MESHAX_TEST_LINK=copies puts GPU devices on shared cards. Otherwise each gets its own, and NCCL, and a case
// with more devices than there are cards counts as skipped. MESHAX_SIM_GPUS and MESHAX_SIM_SEED set up the simulator.
// MESHAX_TEST_LINK=mpi makes CPU devices processes: see processes.hpp.

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include <meshax/meshax.hpp>

#include "support/catch.hpp"
#include "support/session.hpp"
#ifdef MESHAX_TEST_GPU
#include "support/gpus.hpp"
#endif

namespace mx = meshax;

namespace test {

#ifdef MESHAX_TEST_GPU

using platform = mx::gpu::platform;

inline bool over_nccl() { return std::string_view(setting("MESHAX_TEST_LINK", "nccl")) != "copies"; }

inline mx::device_set<platform> devices(int count, const mx::device_options& options = {}) {
  const int cards = over_nccl() ? mx::gpu::count() : std::min(mx::gpu::count(), (count + 1) / 2);
  if (over_nccl() && count > cards) {
    // The case goes on with copies, so that its smaller meshes still get NCCL.
    skipped_cases[Catch::getResultCapture().getCurrentTestName()] = "NCCL needs a GPU for each of its " +
                                                                    std::to_string(count) + " devices, and there are " +
                                                                    std::to_string(cards);
  }
  std::vector<int> ordinals(count);
  for (int i = 0; i < count; ++i) ordinals[i] = i % cards;
  return mx::gpu::devices_on(ordinals, options);
}

/// In the simulator, gives each test a fresh machine, and fails it if it broke a rule or leaked.
struct machine {
  machine() {
    reset_gpus();
    if (mx::gpu::count() >= (over_nccl() ? 2 : 1) && (!over_nccl() || MESHAX_HAS_NCCL != 0)) return;
    std::printf("skipped: this needs %s\n", over_nccl() ? "two GPUs and NCCL" : "a GPU");
    std::exit(skipped_status);
  }
  machine(const machine&) = delete;
  machine& operator=(const machine&) = delete;
  ~machine() {
    for (const std::string& fault : gpu_faults()) FAIL_CHECK(fault);
  }
};

#else

using platform = mx::cpu::platform;

mx::device_set<platform> devices_in_world(int count, mx::device_options options);

inline mx::device_set<platform> devices(int count, const mx::device_options& options = {}) {
#ifdef MESHAX_TEST_MPI
  if (under_mpi()) return devices_in_world(count, options);
#endif
  return mx::cpu::devices(count, options);
}

inline constexpr bool simulated = false;
inline bool over_nccl() { return false; }

struct machine {};

#endif

struct x : mx::axis<"x"> {};
struct y : mx::axis<"y"> {};

inline auto line(int count, const mx::device_options& options = {}) {
  return mx::make_mesh<x>(devices(count, options));
}

inline auto grid(int rows, int columns, const mx::device_options& options = {}) {
  return mx::make_mesh<x, y>(devices(rows * columns, options), {rows, columns});
}

using line_mesh = mx::mesh<platform, x>;
using grid_mesh = mx::mesh<platform, x, y>;

template <class T>
std::vector<T> iota(mx::index_t count, T first = T{}) {
  std::vector<T> values(count);
  for (mx::index_t i = 0; i < count; ++i) values[i] = static_cast<T>(first + static_cast<T>(i));
  return values;
}

template <class T>
mx::view<const T, 2> matrix(const std::vector<T>& values, mx::index_t rows, mx::index_t columns) {
  return mx::view<const T, 2>(values.data(), rows, columns);
}

/// One list for each device, as a ragged array.
template <class Over = x, class Mesh, class T>
auto deal(const Mesh& mesh, const std::vector<std::vector<T>>& lists) {
  std::vector<T> all;
  std::vector<mx::index_t> lengths;
  for (const std::vector<T>& list : lists) {
    all.insert(all.end(), list.begin(), list.end());
    lengths.push_back(std::ssize(list));
  }
  return mx::shard<mx::spec<mx::ragged<Over>>>(mesh, all, lengths);
}

template <mx::mesh_array Array>
auto values_of(const Array& array) {
  return mx::to_host(array).to_vector();
}

/// A stream that belongs to the caller, on the current device.
struct own_stream {
#ifdef MESHAX_TEST_GPU
  mx::detail::owned_stream owner = mx::detail::make_stream(false);
  platform::stream get() const { return owner.get(); }
#else
  static platform::stream get() { return {}; }
#endif
};

template <class F>
struct each_index_kernel {
  mx::index_t count;
  F f;

  template <class Thread>
  MESHAX_DEVICE void operator()(Thread thread) const {
    for (mx::index_t i = thread.rank(); i < count; i += thread.size()) f(i);
  }
};

/// A caller's own kernel: `f(i)` for each i below `count`, on `stream`.
template <class F>
void launch([[maybe_unused]] platform::stream stream, mx::index_t count, const F& f) {
#ifdef MESHAX_TEST_GPU
  mx::detail::check_cuda(mx::detail::launch_kernel({simulated ? 1 : 256, 64}, stream, each_index_kernel<F>{count, f}),
                         "a test's launch");
#else
  for (mx::index_t i = 0; i < count; ++i) f(i);
#endif
}

}  // namespace test

/// A test of the behavioural suite. Files of one suite are compiled together, so each keeps to its own namespace.
#define SUITE_CASE(...) TEST_CASE_METHOD(test::machine, __VA_ARGS__)

// Memory resources of the caller's, and giving back what a device's own pool keeps.

#include <cstddef>
#include <memory>
#include <memory_resource>
#include <new>
#include <optional>
#include <stdexcept>
#include <vector>

#include "support/ledger.hpp"

namespace test::allocators {

using ints = std::vector<int>;
using split_ints = mx::sharded_array<int, mx::spec<x>, line_mesh>;

/// It makes a temporary, and exchanges it.
inline split_ints rotated_twice(const split_ints& array) {
  return mx::shard_map<mx::spec<x>>([](auto& device, auto block) {
    return mx::ppermute<x>(device, mx::ppermute<x>(device, block, mx::shift{1}), mx::shift{1});
  })(array);
}

inline bool computes(const line_mesh& mesh) {
  return values_of(rotated_twice(mx::shard<mx::spec<x>>(mesh, ints{1, 2, 3}))) == ints{2, 3, 1};
}

SUITE_CASE("memory comes from the caller's resource, which lasts as long as the arrays") {
  ledger books;
  std::optional<line_mesh> mesh = line(3, booked_in(books));
  const ints ids = local_ids(*mesh);
  CHECK(ints(books.resources.begin(), books.resources.end()) == ids);
  std::optional<split_ints> array = rotated_twice(mx::shard<mx::spec<x>>(*mesh, ints{1, 2, 3}));
  mesh.reset();
  CHECK(values_of(*array) == ints{2, 3, 1});
  CHECK(books.live.size() == ids.size());
  for (const int id : ids) CHECK(books.live.at(array->local_shard(id).data_handle()).first == id);
  array.reset();
  books.check_settled();
}

SUITE_CASE("a failed call and a graph give the caller's memory back") {
  ledger books;
  {
    const auto mesh = line(3, booked_in(books));
    const auto in = mx::shard<mx::spec<x>>(mesh, ints{1, 2, 3});
    const auto fail = mx::shard_map([](auto& device, auto block) {
      auto moving = mx::ppermute<x>(device, block, mx::shift{1}, mx::async);
      if (device.id() == 1) throw std::runtime_error("no luck");
      mx::psum<x>(device, moving.wait());
    });
    check_mentions(message_of([&] { fail(in); }), "no luck");
    if (!under_mpi()) CHECK(books.live.size() == 3);

    auto out = mx::zeros<int, mx::spec<x>>(mesh, {3});
    const mx::graph replay(mesh, [&] { out = rotated_twice(in); });
    replay.launch();
    replay.launch();
    CHECK(values_of(out) == ints{2, 3, 1});
  }
  books.check_settled();
}

enum class flaw { none, throws, throws_a_number, null, misaligned };

/// It has the older of CCCL's shapes.
struct flawed_resource {
  booked_resource inner;
  const flaw& now;

  template <class Take>
  void* spoil(const Take& take) const {
    if (now == flaw::throws) throw std::length_error("the pool is full");
    if (now == flaw::throws_a_number) throw 7;
    return now == flaw::null ? nullptr : static_cast<char*>(take()) + offset();
  }
  int offset() const { return now == flaw::misaligned ? 128 : 0; }

#ifdef MESHAX_TEST_GPU
  void* allocate_async(std::size_t bytes, std::size_t alignment, cuda::stream_ref stream) {
    return spoil([&] { return inner.allocate(stream, bytes + offset(), alignment); });
  }
  void deallocate_async(void* data, std::size_t bytes, std::size_t alignment, cuda::stream_ref stream) {
    inner.deallocate(stream, static_cast<char*>(data) - offset(), bytes + offset(), alignment);
  }
#else
  void* allocate(std::size_t bytes, std::size_t alignment) {
    return spoil([&] { return inner.allocate_sync(bytes + offset(), alignment); });
  }
  void deallocate(void* data, std::size_t bytes, std::size_t alignment) {
    inner.deallocate_sync(static_cast<char*>(data) - offset(), bytes + offset(), alignment);
  }
#endif
};

SUITE_CASE("what goes wrong in one device's resource is named, and the devices go on working") {
  ledger books;
  {
    const flaw never = flaw::none;
    flaw now = flaw::none;
    const auto mesh =
        line(3, allocating_with([&](int id) { return flawed_resource{{books, id}, id == 1 ? now : never}; }));
    const auto in = mx::shard<mx::spec<x>>(mesh, ints{1, 2, 3});
    for (const auto& each : {std::pair{flaw::throws, " bytes: the pool is full"},
                             {flaw::throws_a_number, "no std::exception"},
                             {flaw::null, "null pointer"},
                             {flaw::misaligned, "not aligned to the 256 bytes"}}) {
      now = each.first;
      CHECK_ERROR(rotated_twice(in), "device 1", "memory resource", each.second);
      now = flaw::none;
      CHECK(computes(mesh));
    }
  }
  books.check_settled();
}

SUITE_CASE("an allocator may return a pointer, but not a null one", "[one-process]") {
  ledger books;
  const auto only_for_three =
      allocating_with([&](int id) { return id < 3 ? std::make_shared<booked_resource>(books, id) : nullptr; });
  CHECK(computes(line(3, only_for_three)));
  CHECK_ERROR(line(4, only_for_three), "device 3", "null pointer");
  books.check_settled();
}

#ifdef MESHAX_TEST_GPU

// [resource]
struct plain_cuda {
  static void* allocate(cuda::stream_ref /*stream*/, std::size_t bytes, std::size_t /*alignment*/) {
    void* data = nullptr;
    if (cudaMalloc(&data, bytes) != cudaSuccess) throw std::bad_alloc();
    return data;
  }
  static void deallocate(cuda::stream_ref /*stream*/, void* data, std::size_t /*bytes*/, std::size_t /*alignment*/) {
    (void)cudaFree(data);  // It waits for the work that uses the block.
  }
};
// [resource]

static_assert(mx::gpu::memory_resource<plain_cuda> && mx::gpu::memory_resource<flawed_resource>);
static_assert(!mx::gpu::memory_resource<std::pmr::memory_resource> && !mx::cpu::memory_resource<plain_cuda>);

SUITE_CASE("one set of options has an allocator for each kind of device") {
  // [options]
  const mx::device_options options{
      .cpu_allocator = [](int /*id*/) { return std::pmr::get_default_resource(); },
      .gpu_allocator = [](int /*id*/) { return plain_cuda{}; },
  };
  // [options]
  CHECK(computes(line(3, options)));
  CHECK(calls_of("cudaMemPoolCreate").value_or(0) == 0);
}

inline std::size_t free_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
  return free;
}

#else

SUITE_CASE("the standard library's resources serve CPU devices") {
  const auto mesh = line(3, {.cpu_allocator = [](int /*id*/) { return std::pmr::unsynchronized_pool_resource(); }});
  CHECK(computes(mesh));
  // Some of libstdc++'s pools align a block only if its size is a multiple of the alignment.
  std::vector<split_ints> arrays;
  for (int each = 60; each < 400; each += 5) arrays.push_back(mx::shard<mx::spec<x>>(mesh, iota<int>(3L * each)));
  for (const split_ints& array : arrays) CHECK(values_of(array) == iota<int>(array.extent(0)));

  std::pmr::synchronized_pool_resource shared;
  CHECK(computes(line(3, {.cpu_allocator = [&](int /*id*/) -> auto& { return shared; }})));
}

#endif

SUITE_CASE("giving unused memory back leaves the arrays intact") {
  ledger books;
  const auto mesh = line(3, GENERATE(false, true) ? booked_in(books) : mx::device_options{});
  const auto kept = rotated_twice(mx::shard<mx::spec<x>>(mesh, ints{1, 2, 3}));
  mesh.release_unused_memory();
  CHECK(computes(mesh));
  CHECK(values_of(kept) == ints{2, 3, 1});
}

// tests/backend/cpu shows the same of the host's heap.
#ifdef MESHAX_TEST_GPU
SUITE_CASE("a pool keeps a dropped array's memory until it is told to give it back") {
  const auto mesh = line(2);
  const std::size_t bytes = std::size_t{simulated ? 1U : 256U} << 20;
  (void)mx::empty<char, mx::spec<x>>(mesh, {2 * static_cast<mx::index_t>(bytes)});
  if (GENERATE(false, true)) mesh.synchronize();
  const std::size_t before = free_bytes();
  mesh.release_unused_memory();
  CHECK(free_bytes() >= before + bytes / 2);
  CHECK_ERROR(mx::graph(mesh, [&] { mesh.release_unused_memory(); }), "release_unused_memory cannot be captured");
}
#endif

}  // namespace test::allocators

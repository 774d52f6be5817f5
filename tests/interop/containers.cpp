// Other libraries' containers, views and algorithms.

#include <meshax/thrust.hpp>

#include <thrust/host_vector.h>
#include <thrust/scan.h>
#ifdef MESHAX_TEST_GPU
#include <thrust/device_vector.h>
#else
#include <thrust/sort.h>
#endif

#include <meshax/embedding.hpp>

#include "common.hpp"

namespace test::interop::containers {

namespace cs = cuda::std;

/// It has std::mdspan's interface, and is no cuda::std::mdspan to a template.
template <class Extents, class Layout = cs::layout_right>
struct other_mdspan : cs::mdspan<int, Extents, Layout> {
  using cs::mdspan<int, Extents, Layout>::mdspan;
};

struct as_digits {
  template <class Row>
  MESHAX_HOST_DEVICE int operator()(Row row) const {
    return 10 * row(0) + row(1);
  }
};

using pairs = cs::extents<unsigned, cs::dynamic_extent, 2>;
static_assert(std::is_same_v<mx::detail::view_of<other_mdspan<pairs>>,
                             cs::mdspan<int, cs::extents<index_t, cs::dynamic_extent, 2>>>);

SUITE_CASE("mdspans of any library, extents and layout are used in place") {
  const auto mesh = line(1);
  auto memory = mx::shard<split>(mesh, iota<int>(9));
  int* data = first_of(memory);
  const other_mdspan<cs::extents<int, 3>> out(data + 6);
  mx::vmap(as_digits{})(other_mdspan<pairs, cs::layout_left>(data, 3), mx::into(out), mesh.stream(0));
  CHECK(values_of(memory) == ints{0, 1, 2, 3, 4, 5, 3, 14, 25});

  const auto array = mx::borrow<mx::spec<x, mx::none>>(mesh, std::vector{other_mdspan<pairs>(data, 3)});
  CHECK(array.local_shard(0).data_handle() == data);
  CHECK(array.extent(0) == 3);
  mx::shard_map(mesh, [&](auto& device) {
    const auto sized = mx::borrow(device, cs::mdspan<int, cs::extents<short, 3>>(data));
    mx::psum<x>(device, sized, mx::into(mx::borrow(device, out)));
  })();
  CHECK(values_of(memory) == ints{0, 1, 2, 3, 4, 5, 0, 1, 2});
  CHECK_ERROR((mx::borrow<mx::spec<x, mx::none>>(mesh, std::vector{other_mdspan<pairs, cs::layout_left>(data, 3)})),
              "not dense and row-major");

  ints host = iota<int>(4);
  CHECK(values_of(mx::shard<mx::spec<x, mx::none>>(mesh, other_mdspan<pairs, cs::layout_left>(host.data(), 2))) ==
        ints{0, 2, 1, 3});
  CHECK(values_of(mx::shard<split>(mesh, thrust::host_vector<int>(host))) == host);
}

#ifdef MESHAX_TEST_GPU
struct write_one {
  char* bytes;
  MESHAX_DEVICE void operator()(index_t i) const { bytes[i] = 1; }
};

SUITE_CASE("Thrust's temporary storage comes from the pool, in stream order") {
  const auto mesh = line(1);
  const auto before = calls_of("cudaMallocFromPoolAsync");
  std::vector<char> written(100);
  mx::shard_map(mesh, [&](auto& device) {
    const mx::detail::pool_allocator pool{mx::detail::context_of(device).backend().get()};
    char* storage = pool.allocate(100);
    launch(device.stream(), 100, write_one{storage});
    ok(cudaMemcpyAsync(written.data(), storage, 100, cudaMemcpyDeviceToHost, device.stream()));
    pool.deallocate(storage, 100);
    pool.deallocate(pool.allocate(0), 0);
  })();
  CHECK(written == std::vector<char>(100, 1));
  if (!before) return;
  CHECK(calls_of("cudaMallocFromPoolAsync") == *before + 1);
  CHECK(calls_of("cudaMalloc") == 0);
  CHECK(calls_of("cudaFree") == 0);
}

template <class T>
using thrust_vector = thrust::device_vector<T>;
#else
template <class T>
using thrust_vector = thrust::host_vector<T>;
#endif

SUITE_CASE("Thrust algorithms run on blocks, between collectives") {
  const auto sums = mx::shard_map<split>([](auto& device, auto block) {
    // [thrust]
    auto all = mx::all_gather<x>(device, block, mx::tiled);
    thrust::inclusive_scan(mx::thrust_policy(device), all.begin(), all.end(), all.begin());
    // [thrust]
#ifndef MESHAX_TEST_GPU
    // A merge sort asks for temporary storage on a CPU too.
    thrust::stable_sort(mx::thrust_policy(device), all.begin(), all.end(), [](int a, int b) { return a > b; });
    std::reverse(all.begin(), all.end());
#endif
    return mx::psum_scatter<x>(device, all, mx::tiled);
  })(mx::shard<split>(line(2), iota<int>(200, 1)));
  ints expected(200);
  for (int i = 0; i < 200; ++i) expected[i] = (i + 1) * (i + 2);
  CHECK(values_of(sums) == expected);
}

SUITE_CASE("Thrust vectors serve maps and collectives in place") {
  const auto mesh = line(1);
  std::vector<thrust_vector<int>> keys{thrust_vector<int>(ints{3, 1, 3})};
  thrust_vector<int> doubled(3);
  thrust_vector<int> summed(3);
  const own_stream own;
  const auto array = mx::borrow<split>(mesh, keys);
  CHECK(array.local_shard(0).data_handle() == thrust::raw_pointer_cast(keys[0].data()));
#ifdef MESHAX_TEST_GPU
  REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
#endif
  mx::shard_map(mesh, [&](auto& device) {
    // [vectors]
    mx::with_stream(device, own.get(), [&] { mx::vmap(twice{})(keys[0], mx::into(doubled), own.get()); });
    mx::psum<x>(device, mx::borrow(device, doubled), mx::into(mx::borrow(device, summed)));
    // [vectors]
    device.synchronize();
  })();
  CHECK(read_on(own.get(), thrust::raw_pointer_cast(summed.data()), 3) == ints{6, 2, 6});
}

// On a GPU these take the vectors as the test above does, and their kernels are slow to compile.
#ifndef MESHAX_TEST_GPU
SUITE_CASE("Thrust vectors serve tables and the ring in place") {
  const thrust_vector<int> keys(ints{3, 1, 3});
  const thrust_vector<float> stored(std::vector{30.F, 10.F, 30.F});
  thrust_vector<float> found(3);
  thrust_vector<std::uint8_t> present(3);
  mx::shard_map(line(1), [&](auto& device) {
    auto table = mx::make_embedding_table<int, float>(device, 1);
    table.assign(keys, mx::borrow(device, stored).reshaped(3, 1));
    table.contains(keys, mx::into(present));
    auto ring = mx::make_ring<int, float, x>(device, 1);
    mx::ring_lookup(ring, mx::borrow(device, keys), table.finder(), mx::into(mx::borrow(device, found).reshaped(3, 1)));
  })();
  CHECK((found == stored));
  CHECK(std::ranges::count(present, 1) == 3);
}
#endif

}  // namespace test::interop::containers

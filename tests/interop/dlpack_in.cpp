#include <array>
#include <atomic>
#include <limits>
#include <optional>

#include <meshax/dlpack.hpp>

#include "common.hpp"

namespace test::interop::dlpack_in {

/// Another library's tensor of shape (2, 3), which starts at the third of 12 integers on the first device.
struct producer {
  producer() {
    managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION + 1};
    managed.manager_ctx = this;
    managed.deleter = [](DLManagedTensorVersioned* self) {
      auto& owner = *static_cast<producer*>(self->manager_ctx);
      // As a caching allocator would, it reuses the memory at once.
      mx::shard(ints(12, -1), mx::into(owner.memory));
      ++owner.deletions;
    };
    managed.dl_tensor = {
        first_of(memory), {platform::on_host ? kDLCPU : kDLCUDA, 0}, 2, {kDLInt, 32, 1}, shape.data(), nullptr,
        2 * sizeof(int)};
  }

  mx::dlpack_ptr<> give() { return mx::dlpack_ptr<>(&managed); }

  int_array memory = mx::shard<split>(line(1), iota<int>(12));
  std::array<std::int64_t, 2> shape{2, 3};
  DLManagedTensorVersioned managed{};
  std::atomic<int> deletions = 0;
};

using rows = mx::spec<x, mx::none>;

SUITE_CASE("an array takes tensors over, and deletes them after its work") {
  producer other;
  const auto mesh = line(1);
  std::vector<mx::dlpack_ptr<>> tensors;
  tensors.push_back(other.give());
  // [in]
  std::optional array = mx::from_dlpack<int, mx::spec<x, mx::none>>(mesh, std::move(tensors));
  // [in]
  CHECK(array->local_shard(0).data_handle() == first_of(other.memory) + 2);
  const auto doubled = mx::vmap(mx::vmap(twice{}))(*array);
  auto again = mx::to_dlpack(*array, 0);
  array.reset();
  CHECK(other.deletions == 0);
  again.reset();
  CHECK(other.deletions == 1);
  CHECK(values_of(doubled) == ints{4, 6, 8, 10, 12, 14});
}

SUITE_CASE("a block takes a tensor over or borrows it, and a result never aliases it") {
  producer other;
  other.managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  const auto mesh = line(1);
  const int* borrowed = nullptr;
  const auto result = mx::shard_map<rows>(mesh, [&](auto& device) {
    const auto block = mx::from_dlpack<const int, 2>(device, other.managed);
    borrowed = block.data();
    return mx::from_dlpack<const int, 2>(device, other.give());
  })();
  CHECK(borrowed == first_of(other.memory) + 2);
  CHECK(other.deletions == 1);
  CHECK(values_of(result) == iota<int>(6, 2));
}

SUITE_CASE("shards go out and come back on the same memory") {
  const auto mesh = line(3);
  auto array = mx::shard<split>(mesh, iota<int>(2));
  std::vector<mx::dlpack_ptr<DLManagedTensor>> tensors(3);
  for (int id = 0; id < 3; ++id) tensors[id] = mx::to_dlpack<DLManagedTensor>(array, id, mesh.stream(id));
  std::swap(tensors[1], tensors[2]);
  CHECK_ERROR((mx::from_dlpack<int, split>(mesh, std::move(tensors))), "from_dlpack");
  std::swap(tensors[1], tensors[2]);  // NOLINT(bugprone-use-after-move): an error leaves them
  auto same = mx::from_dlpack<int, split>(mesh, std::move(tensors));
  mx::vmap(twice{})(same, mx::into(same));
  CHECK(values_of(array) == ints{0, 2});
}

#ifndef MESHAX_TEST_GPU  // A GPU refuses another's tensor sooner.
SUITE_CASE("a reshard into tensors that are other devices' input is refused") {
  const auto mesh = line(2);
  auto array = mx::shard<split>(mesh, iota<int>(2));
  std::vector<mx::dlpack_ptr<>> tensors(2);
  for (int id = 0; id < 2; ++id) tensors[1 - id] = mx::to_dlpack(array, id);
  auto crossed = mx::from_dlpack<int, split>(mesh, std::move(tensors));
  CHECK_ERROR(mx::reshard(array, mx::into(crossed)), "overlaps, on device 0, the input's memory on device 1");
}
#endif

SUITE_CASE("a view follows a tensor's strides") {
  producer other;
  const line_mesh mesh = other.memory.mesh();
  std::array<std::int64_t, 2> strides{1, 4};
  other.managed.dl_tensor.strides = strides.data();
  const auto view = mx::from_dlpack<int, 2>(other.managed.dl_tensor, mesh.stream(0));
  mx::vmap(mx::vmap(twice{}))(view, mx::into(view), mesh.stream(0));
  CHECK(values_of(other.memory) == ints{0, 1, 4, 6, 4, 5, 12, 14, 8, 9, 20, 22});
#ifdef MESHAX_TEST_GPU
  CHECK_ERROR((mx::from_dlpack<int, 2>(other.managed)), "lies on GPU 0, but is wanted on the CPU");
#endif

  other.shape = {1, 3};
  strides = {-5, 1};
  CHECK(values_of(mx::from_dlpack<int, rows>(mesh, std::array{other.managed.dl_tensor})) == ints{4, 6, 4});
}

SUITE_CASE("slices with a step make valid views, and windows that overlap are only read") {
  producer other;
  const line_mesh mesh = other.memory.mesh();
  std::array<std::int64_t, 2> strides{5, 2};  // every second column of five
  other.managed.dl_tensor.strides = strides.data();
  const auto doubled = [&](const auto& view) {
    auto out = mx::zeros<int, rows>(mesh, {view.extent(0), view.extent(1)});
    mx::vmap(mx::vmap(twice{}))(view, mx::into(out.local_shard(0)), mesh.stream(0));
    return values_of(out);
  };
  CHECK(doubled(mx::from_dlpack<int, 2>(other.managed, mesh.stream(0))) == ints{4, 8, 12, 14, 18, 22});

  other.shape = {1, 3};
  const auto one_row = mx::from_dlpack<int, 2>(other.managed, mesh.stream(0));
  CHECK(one_row.stride(0) >= one_row.extent(1) * one_row.stride(1));
  CHECK(doubled(one_row) == ints{4, 8, 12});

  other.shape = {2, 3};
  for (const std::int64_t hop : {1, 2}) {
    strides = {hop, 1};
    CHECK_ERROR((mx::from_dlpack<int, 2>(other.managed, mesh.stream(0))), "may overlap", "ask for const elements");
  }
  CHECK(doubled(mx::from_dlpack<const int, 2>(other.managed, mesh.stream(0))) == ints{4, 6, 8, 8, 10, 12});
}

SUITE_CASE("a tensor that is not as asked for is an error that names the cause") {
  producer other;
  const auto mesh = line(1);
  const DLManagedTensorVersioned good = other.managed;
  DLManagedTensorVersioned managed = good;
  DLTensor& tensor = managed.dl_tensor;
  const auto refused = [&](const char* cause) {
    CHECK_ERROR((mx::from_dlpack<int, rows>(mesh, std::array{managed})), cause);
    managed = good;
  };
  std::array<std::int64_t, 2> numbers{};
  const auto two = [&](std::int64_t first, std::int64_t second) { return (numbers = {first, second}).data(); };

  managed.version = {2, 0};
  refused("DLPack version 2.0");
  managed.flags = DLPACK_FLAG_BITMASK_READ_ONLY;
  refused("read-only");
  tensor.dtype = {kDLFloat, 32, 1};
  refused("dtype float32, but int32");
  tensor.dtype.bits = 64;
  refused("dtype int64");
  tensor.dtype.code = 200;
  refused("type code 200");
  tensor.dtype.lanes = 4;
  refused("4 lanes");
  tensor.ndim = 1;
  refused("rank 1, but 2");
  tensor.device = {kDLCUDA, 5};
  refused("lies on GPU 5");
  tensor.device = {kDLROCM, 0};
  refused("device type 10");
  tensor.shape = nullptr;
  refused("null shape");
  tensor.shape = two(-2, 3);
  refused("negative extent");
  tensor.strides = two(1, 2);
  refused("strides (1, 2), and a block is dense");
  tensor.strides = two(0, 1);
  refused("stride 0 in dimension 0, as a broadcast has; strides must be positive, so make it contiguous");
  tensor.strides = two(3, -1);
  refused("stride -1 in dimension 1");
  tensor.strides = two(std::numeric_limits<std::int64_t>::max(), 1);
  refused("too large");
  tensor.data = nullptr;
  refused("null data pointer");
  tensor.byte_offset = 2;
  refused("not aligned to 4 bytes");
#ifdef MESHAX_TEST_GPU
  tensor.data = numbers.data();
  refused("host memory was given to GPU 0");
#endif
  CHECK_ERROR((mx::from_dlpack<int, rows>(mesh, std::array{good, good})), "2 tensors for 1 local devices");
  CHECK_ERROR((mx::from_dlpack<int, rows>(mesh, std::vector<mx::dlpack_ptr<>>(1))), "null pointer");
  CHECK(other.deletions == 0);
}

#ifdef MESHAX_TEST_GPU
SUITE_CASE("a tensor that is dropped during a capture lasts as long as the graph") {
  producer other;
  {
    const auto mesh = line(1);
    auto out = mx::zeros<int, rows>(mesh, {2, 3});
    const mx::graph graph(mesh, [&] {
      std::vector<mx::dlpack_ptr<>> tensors;
      tensors.push_back(other.give());
      mx::vmap(mx::vmap(twice{}))(mx::from_dlpack<int, rows>(mesh, std::move(tensors)), mx::into(out));
      CHECK_ERROR(mx::to_dlpack(out, 0), "cannot be captured");
    });
    graph.launch();
    CHECK(values_of(out) == ints{4, 6, 8, 10, 12, 14});
    CHECK(other.deletions == 0);
  }
  CHECK(other.deletions == 1);
}
#endif

}  // namespace test::interop::dlpack_in

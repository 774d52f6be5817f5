#include <memory_resource>
#include <vector>

#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};
struct y : mx::axis<"y", 2> {};
struct z : mx::axis<"z"> {};

int main() {
  const auto mesh = mx::make_mesh<x, y>(mx::cpu::devices(4));
  std::vector<float> values(8);
  const mx::view<float, 2> matrix(values.data(), 4, 2);
  const auto array = mx::shard<mx::spec<x, y>>(mesh, matrix);
  const auto identity = [](auto& /*device*/, auto block) { return block; };
  mx::shard_map<mx::spec<x, y>>(identity)(array);
  const auto replicated = mx::shard<mx::spec<mx::none>>(mesh, values);
  mx::unreplicate(replicated);
  std::vector<std::vector<float>> buffers(4, values);
  mx::borrow<mx::spec<x>>(mesh, buffers);
  mx::cpu::devices(2, {.cpu_allocator = [](int /*id*/) { return std::pmr::get_default_resource(); }});

#ifdef FAIL_UNKNOWN_AXIS  // both: unknown axis.*name one of the axes given to make_mesh
  mx::shard<mx::spec<z, y>>(mesh, matrix);
#endif
#ifdef FAIL_AXIS_TWICE  // both: an axis is used twice.*at most once
  mx::shard<mx::spec<x, mx::axes<y, x>>>(mesh, matrix);
#endif
#ifdef FAIL_WRONG_RANK  // both: the spec has the wrong rank.*one entry for each dimension
  mx::shard<mx::spec<x>>(mesh, matrix);
#endif
#ifdef FAIL_FALSE_REPLICATION  // both: claims a replication that the block lacks.*psum
  mx::shard_map<mx::spec<x, mx::none>>(identity)(array);
#endif
#ifdef FAIL_UNREPLICATE_SHARDED  // both: unreplicate needs a replicated array.*reshard
  mx::unreplicate(array);
#endif
#ifdef FAIL_VIEW_OF_TEMPORARY  // host: deleted (member )?function
  mx::shard<mx::spec<x>>(mesh, values).local_shard(0);
#endif
#ifdef FAIL_BORROW_TEMPORARY  // host: temporary containers cannot be borrowed
  mx::borrow<mx::spec<x>>(mesh, std::vector<std::array<int, 2>>(4));
#endif
#ifdef FAIL_OUTPUT_COUNT  // host: one output spec for each block
  mx::shard_map(identity)(array);
#endif
#ifdef FAIL_BODY_WITHOUT_DEVICE  // host: give the body the device first
  mx::shard_map<mx::spec<x, y>>([](auto block) { return block; })(array);
#endif
#ifdef FAIL_COLLECTIVE_WITHOUT_DEVICE  // host: give the device first: psum
  mx::shard_map([](auto& /*device*/, auto block) { mx::psum<x>(block); })(array);
#endif
#ifdef FAIL_TO_HOST_WITHOUT_DEVICE  // host: give the device before a block
  mx::shard_map([](auto& /*device*/, auto block) { mx::to_host(block); })(array);
#endif
#ifdef FAIL_RESOURCE_FOR_ALLOCATOR  // host: an allocator is a function that gives each device its memory resource
  mx::cpu::devices(2, {.cpu_allocator = std::pmr::get_default_resource()});
#endif
#ifdef FAIL_NO_HOST_RESOURCE  // host: cpu_allocator must return a cpu::memory_resource
  mx::cpu::devices(2, {.cpu_allocator = [](int /*id*/) { return std::allocator<char>(); }});
#endif
#ifdef FAIL_NO_GPU_RESOURCE  // nvcc: gpu_allocator must return a gpu::memory_resource
  mx::gpu::devices(2, {.gpu_allocator = [](int /*id*/) { return std::pmr::get_default_resource(); }});
#endif
#ifdef FAIL_HOST_MEMORY_ON_GPU  // nvcc: host memory was given to a GPU.*shard
  mx::borrow<mx::spec<x>>(mx::make_mesh<x>(mx::gpu::devices()), buffers);
#endif
}

// What someone who comes from JAX would write.

#include <iostream>
#include <vector>

#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};
struct y : mx::axis<"y", 2> {};
using by_x = mx::spec<x>;

struct add {
  MESHAX_HOST_DEVICE float operator()(float a, float b) const { return a + b; }
};

int main() {
  const auto mesh = mx::make_mesh<x, y>(mx::cpu::devices(4));
  const std::vector<float> host(8);
  auto array = mx::shard<by_x>(mesh, host);
  const auto other = mx::shard<mx::spec<y>>(mesh, host);

  const auto body = [&](auto& device, auto a, [[maybe_unused]] auto b) {
    auto total = mx::copy(a);
#ifdef FAIL_ADD_BLOCKS  // both: meshax: blocks and arrays have no arithmetic.*vmap
    total = total + a;
#endif
#ifdef FAIL_EXP_OF_BLOCK  // host: meshax: blocks and arrays have no arithmetic.*vmap
    total = mx::exp(total);
#endif
#ifdef FAIL_INDEX_BLOCK  // host: meshax: the elements are on a device.*to_host.device, block
    total[0] = 1;
#endif
#ifdef FAIL_ACCUMULATOR_VARIES_LESS  // both: meshax: the value may vary along more axes.*zeros_like
    total = mx::vmap(add{})(total, b);
#endif
#ifdef FAIL_SLICE_FOR_BLOCK  // host: meshax: a block takes only a dense block.*copy
    a = a.slice(0, 0, 1);
#endif
#ifdef FAIL_WRITE_INPUT  // host: meshax: the memory given to into.. is const.*empty_like
    mx::vmap(add{})(a, a, mx::into(a));
#endif
#ifdef FAIL_AXIS_AS_STRING  // both: meshax: write psum<axes>.device, block., with tags
    total = mx::psum(device, total, "x");
#endif
#ifdef FAIL_NO_AXIS  // host: meshax: name the collective's axes
    total = mx::psum(device, total);
#endif
#ifdef FAIL_DIMENSION_AS_NUMBER  // host: meshax: write all_gather.*tiled, along
    total = mx::all_gather<x>(device, total, 0, true);
#endif
#ifdef FAIL_SHIFT_AS_NUMBER  // host: meshax: write ppermute<axes>.device, block, shift
    total = mx::ppermute<x>(device, total, 1);
#endif
#ifdef FAIL_CAPTURED_ARRAY  // host: meshax: write psum.*pass an array to shard_map
    mx::psum<y>(device, other);
#endif
#ifdef FAIL_NOT_WAITED_FOR  // host: meshax: .*wait
    mx::vmap(add{})(a, mx::ppermute<x>(device, a, mx::shift{1}, mx::async), mx::into(total));
#endif
#ifdef FAIL_INDEX_WITHOUT_DEVICE  // host: meshax: give the axis as a tag.*axis_index<data>.device
    total = total.rows(0, mx::axis_index("x"));
#endif
#ifdef FAIL_SHAPE_AS_LIST  // host: meshax: write zeros.*zeros<T>.device, rows, columns
    mx::zeros<float>(device, {2, 3});
#endif
#ifdef FAIL_GPU_STREAM_FOR_CPU_DEVICE  // both: meshax: a stream of the wrong type.*cpu::stream
    mx::with_stream(device, static_cast<CUstream_st*>(nullptr), [] {});
#endif
#ifdef FAIL_FUNCTION_TAKES_GPU_STREAM  // host: meshax: .*the stream
    mx::vmap(mx::on_stream([](auto, auto, CUstream_st*) {}))(a, mx::into(total));
#endif
    return mx::ppermute<x>(device, total, {{0, 1}});
  };
  array = mx::shard_map<by_x>(body)(array, other);

#ifdef FAIL_AXIS_FOR_SPEC  // host: meshax: write shard_map<spec<data, none>>
  mx::shard_map<x>(body)(array, other);
#endif
#ifdef FAIL_NUMBER_AS_RESULT  // host: meshax: a shard_map body returns.*a block of rank 0
  mx::shard_map<mx::spec<>>([](auto& device, auto /*a*/) { return mx::psum<x>(device, 1.F); })(array);
#endif
#ifdef FAIL_HOST_ARGUMENTS  // host: meshax: no argument is a sharded_array.*shard
  mx::shard_map<by_x>(body)(host, host);
#endif
#ifdef FAIL_COLLECTIVE_OUTSIDE_BODY  // host: meshax: a collective takes blocks.*shard_map body
  const auto sum = mx::psum<x>(array);
#endif
#ifdef FAIL_SCALE_ARRAY  // host: meshax: blocks and arrays have no arithmetic.*vmap
  array *= 2;
#endif
#ifdef FAIL_INDEX_ARRAY  // host: meshax: the elements are on a device.*to_host.array
  std::cout << array(0);
#endif
#ifdef FAIL_PRINT_ARRAY  // host: meshax: the elements are on a device.*print
  std::cout << array << '\n';
#endif
#ifdef FAIL_ASSIGN_OTHER_SPEC  // host: meshax: an array keeps its element type, spec and mesh.*reshard
  array = mx::vmap(add{})(other, other);
#endif
#ifdef FAIL_SHARD_AS_DEVICE_PUT  // host: meshax: write shard<spec<data, none>>.mesh, host_data
  mx::shard<by_x>(host, mesh);
#endif
#ifdef FAIL_MESH_WITHOUT_DEVICES  // host: meshax: write make_mesh.*with_devices
  mx::make_mesh<x, y>({2, 2});
#endif
#ifdef FAIL_BARE_IN_AXES  // host: meshax: put the mapped dimensions in in_axes
  mx::vmap<0, 0>(add{})(host, host);
#endif
#ifdef FAIL_MAP_IN_ONE_CALL  // host: meshax: write vmap.*a second call
  mx::vmap(add{}, host, host);
#endif
#ifdef FAIL_PMAP_WITHOUT_MESH  // host: meshax: write pmap<data>.mesh, f
  mx::pmap(add{})(host, host);
#endif
#ifdef FAIL_GPU_STREAM_WITHOUT_CUDA  // host: meshax: a stream of the wrong type.*compiled as CUDA
  mx::vmap(add{})(host, host, static_cast<CUstream_st*>(nullptr));
#endif
#ifdef FAIL_ANOTHER_LIBRARYS_STREAM  // nvcc: meshax: a stream of the wrong type.*cudaStream_t
  struct {
    operator cudaStream_t() const { return nullptr; }
  } wrapper;
  mx::vmap(add{})(array.local_shard(0), 1.F, wrapper);
#endif
#ifdef FAIL_ONE_STREAM_FOR_A_MESH  // host: meshax: with_streams takes a container
  mx::with_streams(mesh, mesh.stream(0), [] {});
#endif
#ifdef FAIL_RANDOM_SHAPE  // both: meshax: the shape is that of the target.*into
  mx::random::normal(mx::random::key(0), {8});
#endif
#ifdef FAIL_SEED_FOR_KEY  // host: meshax: make a key of the seed
  mx::random::uniform(0, mx::into(array));
#endif
#ifdef FAIL_UNIFORM_INTEGERS  // host: meshax: uniform and normal give float.*bits
  mx::random::uniform<int>(mx::random::key(0));
#endif
#ifdef FAIL_MESH_OUT_OF_WITH_DEVICES  // nvcc: meshax: the function returns one type for CPUs.*any_platform
  mx::with_devices([](const auto& devices) { return mx::make_mesh<x>(devices); });
#endif
}

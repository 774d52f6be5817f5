#include <vector>

#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};

int main() {
  const auto mesh = mx::make_mesh<x>(mx::cpu::devices(2));
  const auto array = mx::zeros<float, mx::spec<x, mx::none>>(mesh, {4, 2});
  mx::shard_map<mx::spec<mx::none, mx::none>>([](auto& device, auto block) {
    const auto total = mx::psum<x>(device, block.transposed());
    mx::all_to_all<x>(device, block, 1, 0, mx::tiled, mx::concat_extent{4});
#ifdef FAIL_DATA_OF_A_SLICE  // host: no member named .*data
    block.slice(1, 0, 1).data();
#endif
#ifdef FAIL_VIEW_OF_A_TEMPORARY  // host: deleted (member )?function
    block.transposed().view();
#endif
#ifdef FAIL_SLICE_OF_AN_INPUT_IS_WRITTEN  // host: into.. must be writable
    mx::copy(total, mx::into(block.transposed()));
#endif
#ifdef FAIL_VARYING_INTO_REPLICATED  // host: claims a replication that the result lacks
    mx::pscan<x>(device, block, mx::into(total.transposed()));
#endif
#ifdef FAIL_SHORT_ORDER  // host: every dimension in its new order
    block.transposed(1);
#endif
#ifdef FAIL_UNLIKE_PARTS  // host: concatenate joins blocks of one element type and one rank
    mx::concatenate(block, block.at(0, 0));
#endif
#ifdef FAIL_BARE_DIMENSION  // host: concatenate takes blocks, and then along
    mx::concatenate(block, block, 1);
#endif
#ifdef FAIL_PARTS_IN_BRACES  // host: meshax: write concatenate.a, b, along
    mx::concatenate({block, block}, mx::along{1});
#endif
#ifdef FAIL_RESHAPED_SLICE  // host: meshax: .*reshape copy.slice
    block.transposed().reshaped(4);
#endif
#ifdef FAIL_INDEXED_SLICE  // host: meshax: the elements are on a device
    block.at(1, 0)[0];
#endif
#ifdef FAIL_VARYING_SLICE_ASSIGNED  // host: meshax: the value may vary along more axes than the slice
    auto part = total.transposed();
    part = block.transposed();
#endif
#ifdef FAIL_EXTENT_WITHOUT_TILED  // host: concat_extent is for.*add tiled
    mx::all_to_all<x>(device, block, 1, 0, mx::concat_extent{4});
#endif
#ifdef FAIL_CONCATENATION_VARIES  // host: claims a replication that the block lacks
    return mx::concatenate(total, block).transposed();
#else
    return mx::concatenate(total, total).transposed();
#endif
  })(array);
}

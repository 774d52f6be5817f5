// The array that vmap returns when it has no mesh.

#include <vector>

#include "backend/gpu/links.hpp"

namespace test::device_arrays {

struct is_odd {
  mx::view<bool, 1> out;
  MESHAX_DEVICE void operator()(mx::index_t i) const { out(i) = i % 2 == 1; }
};

SUITE_CASE("an array on the default stream is read and freed on its own GPU, whichever is current") {
  const auto computed_on_gpu_1 = [] {
    const mx::detail::current_gpu scope(1);
    auto flags = mx::detail::gpu_executor().allocate<bool, 1>(mx::detail::make_dims(3));
    launch(nullptr, 3, is_odd{flags.view()});
    return flags;
  };
  CHECK(mx::to_host(computed_on_gpu_1()).to_vector() == std::vector{false, true, false});
  CHECK(computed_on_gpu_1().extent(0) == 3);
  CHECK(computed_on_gpu_1().extent(-1) == 3);
  for (const int d : {-2, 1}) CHECK_ERROR(computed_on_gpu_1().extent(d), "dimension");
  int current = -1;
  REQUIRE(cudaGetDevice(&current) == cudaSuccess);
  CHECK(current == 0);
}

}  // namespace test::device_arrays

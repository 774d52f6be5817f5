// nvcc's error for std::max in a functor recommends --expt-relaxed-constexpr, so meshax must compile with that.

#include <algorithm>

#include <meshax/embedding.hpp>
#include <meshax/meshax.hpp>
#ifdef WITH_MPI
#include <meshax/mpi.hpp>
#endif
#ifdef WITH_CHECKPOINTS
#include <meshax/checkpoint.hpp>
#endif

struct rectify {
  MESHAX_HOST_DEVICE float operator()(float x) const { return std::max(x, 0.F); }
};

void rectify_all(meshax::view<float, 1> x, meshax::gpu::stream stream) {
  meshax::vmap(rectify{})(x, meshax::into(x), stream);
}

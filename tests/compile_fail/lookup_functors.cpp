#define MESHAX_NO_NCCL  // so that the control also builds GPU devices without NCCL
#include <meshax/meshax.hpp>

namespace mx = meshax;
struct x : mx::axis<"x"> {};
using row = mx::view<float, 1>;

struct on_host {
  void operator()(int key, row out) const { out(0) = static_cast<float>(key); }
};

struct on_device {
  MESHAX_DEVICE void operator()(int key, row out) const { out(0) = static_cast<float>(key); }
};

struct device_update {
  MESHAX_DEVICE void operator()(int /*key*/, mx::view<const float, 1> /*sum*/) const {}
};

struct host_partitioner {
  int operator()(int key, int devices) const { return key % devices; }
};

struct device_partitioner {
  MESHAX_DEVICE int operator()(int key, int devices) const { return key % devices; }
};

inline void plain(int key, row out) { out(0) = static_cast<float>(key); }

template <class Devices, class Lookup, class Partitioner = mx::modulo_partitioner>
auto look_up(const Devices& devices, Lookup lookup, Partitioner partitioner = {}) {
  mx::shard_map(mx::make_mesh<x>(devices), [&](auto& device) {
    auto ring = mx::make_ring<int, float, x>(device, 1, partitioner);
    mx::ring_lookup(ring, mx::zeros<int>(device, 4), lookup);
  })();
}

int main() {
  look_up(mx::cpu::devices(), on_host{}, host_partitioner{});
#ifdef __CUDACC__
  const auto device_lambda = [] __device__(int key, row out) { out(0) = static_cast<float>(key); };
  look_up(mx::gpu::devices(), on_device{});
  look_up(mx::gpu::devices(), device_lambda);
#endif

#ifdef FAIL_HOST_FUNCTOR_ON_GPU  // nvcc: calling a __host__ function.*on_host
  look_up(mx::gpu::devices(), on_host{});
#endif
#ifdef FAIL_HOST_LAMBDA_ON_GPU  // nvcc: lambda|__host__ function
  look_up(mx::gpu::devices(), [](int key, row out) { out(0) = static_cast<float>(key); });
#endif
#ifdef FAIL_FUNCTION_POINTER_ON_GPU  // nvcc: a GPU cannot call a plain function
  look_up(mx::gpu::devices(), &plain);
#endif
#ifdef FAIL_HOST_PARTITIONER_ON_GPU  // nvcc: calling a __host__ function.*host_partitioner
  look_up(mx::gpu::devices(), on_device{}, host_partitioner{});
#endif
#ifdef FAIL_DEVICE_FUNCTOR_ON_CPU  // nvcc: calling a __device__ function.*on_device
  look_up(mx::cpu::devices(), on_device{});
#endif
#ifdef FAIL_DEVICE_UPDATE_ON_CPU  // nvcc: calling a __device__ function.*device_update
  mx::shard_map(mx::make_mesh<x>(mx::cpu::devices()), [](auto& device) {
    auto ring = mx::make_ring<int, float, x>(device, 1);
    mx::ring_push(ring, mx::zeros<int>(device, 4), mx::zeros<float>(device, 4, 1), device_update{});
  })();
#endif
#ifdef FAIL_DEVICE_PARTITIONER_ON_CPU  // nvcc: calling a __device__ function.*device_partitioner
  look_up(mx::cpu::devices(), on_host{}, device_partitioner{});
#endif
#ifdef FAIL_DEVICE_LAMBDA_ON_CPU  // nvcc: a __device__ lambda cannot run on the host
  look_up(mx::cpu::devices(), device_lambda);
#endif
}

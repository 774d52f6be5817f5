// A functor for the wrong side. An installed package's headers are system headers, in which nvcc hides its warnings.

#include <vector>

#ifdef HOST_CALL_BEFORE_MESHAX
inline int helper(int a) { return a + 1; }
struct early {
  __host__ __device__ int operator()(int a) const { return helper(a); }
};
#endif

#include <meshax/vmap.hpp>

namespace mx = meshax;

struct on_host {
  int operator()(int a) const { return a + 1; }
};

struct on_device {
  __device__ int operator()(int a) const { return a + 1; }
};

struct writes_on_device {
  __device__ void operator()(int a, int& out) const { out = a + 1; }
};

/// nvcc does not check a call in a template with a declared return type, so this mistake is left for run time.
template <class F>
void unchecked(F function, std::vector<int>& values) {
  mx::vmap(function)(values, mx::into(values));
}

int main(int argc, char**) {
  std::vector<int> values{1, 2, 3};
  const mx::view<int, 1> unknown(values.data(), 3);
  if (argc == 2) unchecked(writes_on_device{}, values);
  if (argc == 3) (void)mx::vmap(on_device{})(unknown, mx::gpu::stream());  // compiled, never run

#ifdef HOST_FUNCTOR_ON_GPU
  (void)mx::vmap(on_host{})(unknown, mx::gpu::stream());
#endif
#ifdef HOST_CALL_BEFORE_MESHAX
  (void)mx::vmap(early{})(unknown, mx::gpu::stream());
#endif
#ifdef DEVICE_FUNCTOR_ON_CPU
  (void)mx::vmap(on_device{})(values);
#endif
  return mx::vmap(on_host{})(values)(2) == 4 ? 0 : 2;
}

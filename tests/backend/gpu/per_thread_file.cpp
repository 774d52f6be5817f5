// A file of the program that is compiled as with nvcc's `--default-stream per-thread`, unlike the rest and the library.

#define CUDA_API_PER_THREAD_DEFAULT_STREAM

#include <vector>

#include <meshax/backend/gpu/stream.hpp>

namespace test::streams {

std::vector<meshax::gpu::stream> stream_0_of_per_thread_file() {
  const cudaStream_t zero = nullptr;
  return {meshax::gpu::stream(), zero, cuda::stream_ref(zero)};
}

}  // namespace test::streams

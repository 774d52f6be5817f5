// A softmax with a warp for each row, twice. count_shuffles.cmake compares what they compile to.

#include "warp_softmax.hpp"

using namespace test::in_kernel;

extern "C" __global__ void with_axes(mx::view<const float, 2> x, mx::view<float, 2> y) {
  softmax<mx::on_grid<row>, mx::on_warp<column>>(mx::gpu::this_thread(), x, y);
}

extern "C" __global__ void by_hand(const float* x, float* y, long rows, long columns) {
  const int lane = threadIdx.x % 32;
  for (long r = (long{blockIdx.x} * blockDim.x + threadIdx.x) / 32; r < rows; r += long{gridDim.x} * blockDim.x / 32) {
    const float* in = x + r * columns;
    float most = -INFINITY;
    for (long c = lane; c < columns; c += 32) most = fmaxf(most, in[c]);
    for (int distance = 16; distance > 0; distance /= 2) most = fmaxf(most, __shfl_xor_sync(~0U, most, distance));
    float sum = 0;
    for (long c = lane; c < columns; c += 32) sum += expf(in[c] - most);
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    for (long c = lane; c < columns; c += 32) y[r * columns + c] = expf(in[c] - most) / sum;
  }
}

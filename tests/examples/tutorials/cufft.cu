// cuFFT is closed, so the simulator cannot run it. This is the part that a tutorial calls, as a plain Fourier sum. It
// does not work in place.

#include <cufft.h>

#include <cmath>
#include <map>
#include <mutex>

namespace {

struct fft_plan {
  int points;
  int batch;
  cudaStream_t stream;
};

std::mutex plans_mutex;
std::map<cufftHandle, fft_plan> plans;
cufftHandle last_handle = 0;

/// A block transforms one row.
__global__ void fourier_sum(const cufftComplex* in, cufftComplex* out, int points, int direction) {
  const int first = static_cast<int>(blockIdx.x) * points;
  for (int f = static_cast<int>(threadIdx.x); f < points; f += static_cast<int>(blockDim.x)) {
    cuDoubleComplex turn{};
    sincospi(2.0 * direction * f / points, &turn.y, &turn.x);
    cuDoubleComplex sum{};
    for (int t = points - 1; t >= 0; --t) sum = cuCfma(sum, turn, cuComplexFloatToDouble(in[first + t]));
    out[first + f] = cuComplexDoubleToFloat(sum);
  }
}

}  // namespace

cufftResult cufftPlan1d(cufftHandle* plan, int nx, cufftType type, int batch) {
  if (type != CUFFT_C2C) return CUFFT_INVALID_TYPE;
  if (nx < 1 || batch < 1) return CUFFT_INVALID_SIZE;
  const std::scoped_lock lock(plans_mutex);
  *plan = ++last_handle;
  plans[*plan] = {nx, batch, nullptr};
  return CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream) {
  const std::scoped_lock lock(plans_mutex);
  plans.at(plan).stream = stream;
  return CUFFT_SUCCESS;
}

cufftResult cufftExecC2C(cufftHandle plan, cufftComplex* idata, cufftComplex* odata, int direction) {
  std::unique_lock lock(plans_mutex);
  const fft_plan chosen = plans.at(plan);
  lock.unlock();
  fourier_sum<<<chosen.batch, 64, 0, chosen.stream>>>(idata, odata, chosen.points, direction);
  return cudaGetLastError() == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

cufftResult cufftDestroy(cufftHandle plan) {
  const std::scoped_lock lock(plans_mutex);
  return plans.erase(plan) == 1 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

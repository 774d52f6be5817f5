// Code that is right on a CPU, and that nvcc would turn into a kernel that does nothing.

#include <algorithm>
#include <complex>
#include <functional>
#include <utility>

#include <cuda/std/functional>

#include <meshax/vmap.hpp>

namespace mx = meshax;
using complex = std::complex<float>;

inline float helper(float x) { return x + 1; }

struct halve {
  MESHAX_HOST_DEVICE float operator()(float x) const { return x / 2; }
};

struct both_signs {
  template <class T>
  MESHAX_HOST_DEVICE std::pair<T, T> operator()(T x) const {
    return {x, -x};
  }
};

struct made_on_host {
  made_on_host(float x) : value(x) {}
  float value;
};

struct money {
  float value;
  money operator+(money other) const { return {value + other.value}; }
  bool operator<(money other) const { return value < other.value; }
  MESHAX_HOST_DEVICE money operator-() const { return {-value}; }
};

template <bool Sums>
struct reduce_money {
  template <class Group>
  MESHAX_HOST_DEVICE money operator()(Group group, money mine) const {
    if constexpr (Sums) {
      return mx::psum(group, mine);
    } else {
      return mx::pmax(group, mine);
    }
  }
};

template <class T>
using list = mx::view<T, 1>;

/// `Stream` picks the side.
template <class Stream>
void right_on_both(list<float> x, list<complex> z, Stream stream) {
  mx::vmap(halve{})(x, mx::into(z), stream);
}

void right_on_host(list<float> x, list<complex> z, list<made_on_host> made) {
  right_on_both(x, z, mx::cpu::stream());
  mx::vmap(helper)(x, mx::into(made));
  mx::vmap(std::function<float(float)>(helper))(x);
  mx::vmap([](complex a) { return std::pair(a * a, std::abs(a)); })(z);
}

#ifdef __CUDACC__
void on_gpu(list<float> x, list<complex> z, [[maybe_unused]] list<made_on_host> made, list<money> sums,
            mx::gpu::stream stream) {
  right_on_both(x, z, stream);
  mx::vmap(cuda::std::negate<>{})(sums, stream);

#ifdef FAIL_STD_MAX  // nvcc: constexpr __host__ function.*max.*expt-relaxed-constexpr
  mx::vmap([] MESHAX_HOST_DEVICE(float a) { return std::max(a, 0.F); })(x, stream);
#endif
#ifdef FAIL_HOST_HELPER  // nvcc: calling a __host__ function.*helper
  mx::vmap([] MESHAX_HOST_DEVICE(float a) { return a < 0 ? helper(a) : a; })(x, stream);
#endif
#ifdef FAIL_STD_PAIR  // nvcc: return a cuda::std::tuple
  mx::vmap(both_signs{})(x, stream);
#endif
#ifdef FAIL_PLAIN_FUNCTION  // nvcc: cannot call a plain function.*MESHAX_HOST_DEVICE
  mx::vmap(helper)(x, stream);
#endif
#ifdef FAIL_REFERENCE  // nvcc: std::ref, which hold host addresses
  const halve function;
  mx::vmap(cuda::std::ref(function))(x, stream);
#endif
#ifdef FAIL_STD_COMPLEX  // nvcc: use cuda::std::complex
  mx::vmap(cuda::std::multiplies<complex>{})(z, z, stream);
#endif
#ifdef FAIL_HIDDEN_OPERATOR  // nvcc: calling a __host__ function.*money::operator
  mx::vmap(cuda::std::plus<>{})(sums, sums, stream);
#endif
#ifdef FAIL_SUM_IN_GROUP  // nvcc: calling a __host__ function.*money::operator
  mx::vmap(mx::cooperative(reduce_money<true>{}))(sums, stream);
#endif
#ifdef FAIL_MAXIMUM_IN_GROUP  // nvcc: calling a __host__ function.*money::operator
  mx::vmap(mx::cooperative(reduce_money<false>{}))(sums, stream);
#endif
#ifdef FAIL_HOST_CONSTRUCTOR  // nvcc: calling a __host__ function.*made_on_host
  mx::vmap(halve{})(x, mx::into(made), stream);
#endif
}
#endif

int main() {}

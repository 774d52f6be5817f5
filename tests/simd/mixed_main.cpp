// Without Catch, whose inline functions the linker might take from the file for AVX2 and run before the CPU is asked.

#include <cstdio>

#include "mixed_flags.hpp"

int main() {
  if (!__builtin_cpu_supports("avx2")) {
    std::puts("skipped: this CPU has no AVX2");
    return 77;
  }
  return test::mistakes_without_avx() + test::mistakes_with_avx2() == 0 ? 0 : 1;
}

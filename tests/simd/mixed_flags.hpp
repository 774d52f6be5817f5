#pragma once

// mixed_maps.cpp is compiled twice, for two instruction sets, and gives one of these functions each time.

namespace test {

/// Each prints its mistakes, and returns their number.
int mistakes_without_avx();
int mistakes_with_avx2();

}  // namespace test

#include <cstdio>
#include <string>
#include <utility>
#include <vector>

#include "port.hpp"

namespace test::ports {

SUITE_CASE("programs give JAX's results") {
  int equal = 0;
  std::vector<std::string> names;
  for (const auto& program : programs) {
    INFO(program.first);
    names.push_back(program.first);
    std::string difference = "it threw";
    CHECK_NOTHROW(difference = difference_from_jax(program.first, program.second().arrays));
    CHECK(difference == "");  // NOLINT(readability-container-size-empty): Catch prints the operands
    equal += difference.empty() ? 1 : 0;
  }
  CHECK(names == programs_in_jax());
  CHECK(equal >= 20);
  std::printf("programs_equal_to_jax %d\n", equal);
}

SUITE_CASE("the comparison with JAX sees small differences") {
  const std::vector<array_values> right = programs.at("matmul_with_psum")().arrays;
  std::vector<array_values> wrong = right;
  wrong[0].values.back() += 1e-3;
  check_mentions(difference_from_jax("matmul_with_psum", wrong), "JAX's is");
  wrong = right;
  std::swap(wrong[0].shape[0], wrong[0].shape[1]);
  check_mentions(difference_from_jax("matmul_with_psum", wrong), "shape");
  check_mentions(difference_from_jax("matmul_with_psum", {}), "number of arrays");
}

}  // namespace test::ports

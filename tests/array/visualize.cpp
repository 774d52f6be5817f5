#include <string>
#include <vector>

#include "support/machine.hpp"

namespace test::visualize {

/// The drawing after a line break, with CPU as the devices' kind once it is seen to be the right one.
template <class Array>
std::string drawing(const Array& array) {
  std::string text = "\n" + mx::visualize_array_sharding(array);
  CHECK(text.find(platform::on_host ? "GPU" : "CPU") == std::string::npos);
  for (std::size_t at = 0; (at = text.find("GPU")) != std::string::npos;) text[at] = 'C';
  return text;
}

SUITE_CASE("a matrix is drawn as a grid of its blocks, with their replicas") {
  const auto mesh = grid(2, 2);
  CHECK(drawing(mx::empty<int, mx::spec<y, x>>(mesh, {11, 3})) == R"(
shape (11, 3), spec<y, x>, mesh x=2 y=2
        0:2     2:3
     ┌───────┬───────┐
 0:6 │ CPU 0 │ CPU 2 │
     ├───────┼───────┤
6:11 │ CPU 1 │ CPU 3 │
     └───────┴───────┘
)");
  CHECK(drawing(mx::empty<int, mx::spec<mx::none, y>>(mesh, {4, 4})) == R"(
shape (4, 4), spec<none, y>, mesh x=2 y=2
        0:2       2:4
    ┌─────────┬─────────┐
0:4 │ CPU 0,2 │ CPU 1,3 │
    └─────────┴─────────┘
)");
}

SUITE_CASE("scalars, ragged vectors and arrays of higher rank are drawn too") {
  const auto mesh = grid(2, 2);
  CHECK(drawing(mx::empty<int, mx::spec<>>(mesh, {})) == R"(
shape (), spec<>, mesh x=2 y=2
┌─────────┐
│ CPU 0-3 │
└─────────┘
)");
  CHECK(drawing(mx::empty<int, mx::spec<mx::ragged<y, x>>>(mesh, {9}, std::vector{2, 0, 6, 1})) == R"(
shape (9), spec<ragged<y, x>>, mesh x=2 y=2
   0:2     2:2     2:8     8:9
┌───────┬───────┬───────┬───────┐
│ CPU 0 │ CPU 2 │ CPU 1 │ CPU 3 │
└───────┴───────┴───────┴───────┘
)");
  CHECK(drawing(mx::empty<int, mx::spec<x, mx::none, mx::none>>(mesh, {3, 1, 2})) == R"(
shape (3, 1, 2), spec<x, none, none>, mesh x=2 y=2
[0:2, :, :]
        0:2
    ┌─────────┐
0:1 │ CPU 0,1 │
    └─────────┘
[2:3, :, :]
        0:2
    ┌─────────┐
0:1 │ CPU 2,3 │
    └─────────┘
)");
}

TEST_CASE("a long list of replicas is shortened to ranges, and wrapped") {
  const std::vector ids{0, 1, 2, 4, 5, 100, 200, 300, 400, 500, 501, 502};
  CHECK(mx::detail::holders_text("GPU", ids) == std::vector<std::string>{"GPU 0-2,4,5,100,200,300,", "400,500-502"});
}

}  // namespace test::visualize

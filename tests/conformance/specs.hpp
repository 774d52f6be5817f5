#pragma once

#include <string>

#include "support/machine.hpp"

namespace test {

using xy = mx::axes<x, y>;
using yx = mx::axes<y, x>;

/// Calls `f(spec, name)` for the 11 ways to cut a matrix over two axes. A name is "rows/columns", such as "/yx".
template <class F>
void for_each_spec(const F& f) {
  using mx::none;
  f(mx::spec<none, none>{}, "/");
  f(mx::spec<none, x>{}, "/x");
  f(mx::spec<none, y>{}, "/y");
  f(mx::spec<none, xy>{}, "/xy");
  f(mx::spec<none, yx>{}, "/yx");
  f(mx::spec<x, none>{}, "x/");
  f(mx::spec<x, y>{}, "x/y");
  f(mx::spec<y, none>{}, "y/");
  f(mx::spec<y, x>{}, "y/x");
  f(mx::spec<xy, none>{}, "xy/");
  f(mx::spec<yx, none>{}, "yx/");
}

}  // namespace test

#pragma once

namespace meshax {

struct restore_options {
  /// Lets any of half, bfloat16, float and double restore into any other, and likewise complex numbers. Each value is
  /// rounded once, to the nearest; one that is too large becomes an infinity.
  bool convert_floats = false;
};

}  // namespace meshax

#pragma once

// A thread's rounding direction, its treatment of subnormal numbers, and which floating-point exceptions trap.

#include <cfenv>

namespace meshax::detail {

class float_modes {
 public:
  /// The calling thread's.
  float_modes() { read(); }

#ifdef FE_DFL_MODE
  void adopt() const { fesetmode(&modes_); }
  static void adopt_standard() { fesetmode(FE_DFL_MODE); }

 private:
  void read() { fegetmode(&modes_); }

  femode_t modes_{};
#else  // The whole environment is several times slower to read and to set.
  void adopt() const { std::fesetenv(&modes_); }
  static void adopt_standard() { std::fesetenv(FE_DFL_ENV); }

 private:
  void read() { std::fegetenv(&modes_); }

  std::fenv_t modes_{};
#endif
};

/// While it lives, the thread rounds to nearest and keeps subnormal numbers.
class standard_float_modes {
 public:
  standard_float_modes() { float_modes::adopt_standard(); }
  standard_float_modes(const standard_float_modes&) = delete;
  standard_float_modes& operator=(const standard_float_modes&) = delete;
  ~standard_float_modes() { before_.adopt(); }

 private:
  float_modes before_;
};

}  // namespace meshax::detail

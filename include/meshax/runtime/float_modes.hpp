#pragma once

// A thread's rounding direction, its treatment of subnormal numbers, and which floating-point exceptions trap.

#include <cfenv>
#include <optional>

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
  standard_float_modes() {
    if (are_in_force()) return;
    before_.emplace();
    float_modes::adopt_standard();
  }
  standard_float_modes(const standard_float_modes&) = delete;
  standard_float_modes& operator=(const standard_float_modes&) = delete;
  ~standard_float_modes() {
    if (before_) before_->adopt();
  }

 private:
  /// Setting the modes takes far longer than a small fold. May say no when it cannot tell.
  static bool are_in_force() {
#ifdef __x86_64__
    unsigned short x87 = 0;
    unsigned sse = 0;
    __asm__ __volatile__("fnstcw %0; stmxcsr %1" : "=m"(x87), "=m"(sse));
    constexpr unsigned raised = 0x3f;
    return x87 == 0x37f && (sse & ~raised) == 0x1f80;
#else
    return false;
#endif
  }

  std::optional<float_modes> before_;
};

}  // namespace meshax::detail
